"""The inner loops of decoding on a CPU, where small tensors leave PyTorch far from what the cores can do."""
