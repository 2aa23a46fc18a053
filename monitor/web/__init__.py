"""Metrics, health probes, pages and the report."""
