"""The toolkits that the training benchmark compares."""
