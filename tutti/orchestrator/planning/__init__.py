"""From an experiments file to systems, their steps and the steps' keys."""
