"""The work itself, files in and files out. Nothing here imports Ray or MLflow."""
