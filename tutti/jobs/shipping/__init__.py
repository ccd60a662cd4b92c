"""What makes a translation fit to ship: its placeholders, tags, numbers, case and layout, and its file."""
