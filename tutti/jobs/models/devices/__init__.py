"""What makes a plain network fast on a CPU or a GPU. `choice` picks the device, and nothing else tests for one."""
