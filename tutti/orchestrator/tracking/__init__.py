"""MLflow as a view of the store, which can be rebuilt from it at any time."""
