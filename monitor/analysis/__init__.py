"""Which statistics run on a batch, and which findings follow. Every function is pure."""
