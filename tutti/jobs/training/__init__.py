"""Training members and language models, and averaging their checkpoints."""
