"""Where small tensors leave PyTorch far from what the cores can do, these layers call `tutti.jobs.kernels`."""
