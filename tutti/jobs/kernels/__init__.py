"""The inner loops that run on a CPU, in numba, over plain arrays. Nothing here imports torch or the rest of Tutti."""
