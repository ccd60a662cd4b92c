"""Metrics that a model computes: COMET, sentence embeddings, or a function of the user's own."""
