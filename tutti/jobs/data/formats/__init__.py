"""A reader for each format that users keep text in."""
