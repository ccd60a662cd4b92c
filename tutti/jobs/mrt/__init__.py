"""Minimum risk training (Shen et al. 2016): fine-tuning a member on the metric by which it is judged."""
