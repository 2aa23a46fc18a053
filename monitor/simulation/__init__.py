"""Simulated banks, adaptive tests and leaks."""
