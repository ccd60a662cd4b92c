"""One module for each family of systems: how an entry in the file becomes steps."""
