"""Members: the protocol (`member`), Tutti's own networks (`native`), and what makes them fast (`devices`)."""
