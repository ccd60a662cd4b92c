"""N-gram language models: estimated here, and queried through KenLM."""
