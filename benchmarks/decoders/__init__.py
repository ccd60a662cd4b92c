"""The engines that the decode benchmark compares."""
