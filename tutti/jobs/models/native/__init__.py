"""Tutti's own networks, in plain PyTorch. `devices` speeds them up from outside, by swapping their layers."""
