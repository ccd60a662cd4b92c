"""One member as a CTranslate2 model: converting it, checking it, describing it, and running it without PyTorch."""
