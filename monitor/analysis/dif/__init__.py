"""The DIF check: a pure function of a range of batches."""
