"""Statistics on numpy and scipy alone: no I/O, clock, logging or configuration."""
