"""Hugging Face models as members: their weights and tokenisers, run on packed rows as the native networks are."""
