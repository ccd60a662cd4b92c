"""Metrics as arrays of per-sentence statistics, and significance on top of them."""
