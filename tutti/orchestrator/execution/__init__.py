"""Running a plan's steps on Ray."""
