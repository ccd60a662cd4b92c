"""Word alignment, and the word-based statistical model that rests on it."""
