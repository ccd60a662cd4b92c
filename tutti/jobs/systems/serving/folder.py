"""What the export and the translator must agree on about a converted member's folder."""

TOKENIZER = "tokenizer"
"""The folder of the vocabulary, beside CTranslate2's own files."""
POSITIONS = 1024
"""The longest source or translation, in tokens. CTranslate2 keeps the position encodings as a table."""
