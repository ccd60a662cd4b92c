"""Choosing among candidates: n-best formats, features, minimum Bayes risk and the tuning of weights."""
