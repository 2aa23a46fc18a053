"""Delivers alerts to receivers."""
