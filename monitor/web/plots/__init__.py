"""Plots as SVG images, drawn at the width of a phone so that their text is never scaled down."""
