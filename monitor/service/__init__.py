"""The daemon: scheduler, locks and signals."""
