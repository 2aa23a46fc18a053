"""Real database servers on loopback."""
