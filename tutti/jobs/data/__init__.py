"""Corpora: reading them, cleaning them, and turning them into tokens."""
