"""Filtering a corpus. It stands above the aligner and the n-gram models, since two of its rules use them."""
