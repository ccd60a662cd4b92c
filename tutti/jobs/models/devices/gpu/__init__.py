"""NVIDIA cards: 16-bit arithmetic, fused attention, compiled layers and budgets of memory."""
