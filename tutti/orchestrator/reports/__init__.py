"""What a run found: its results as a table, a page and plots, and two systems sentence by sentence."""
