"""Attention within and between whole sentences."""

import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tutti.jobs.models.packed import Packed


def attend(query: Tensor, key: Tensor, value: Tensor, queries: Packed, keys: Packed, causal: bool = False) -> Tensor:
    """Sentence i of `queries` attends to sentence i of `keys`. Tensors are [tokens, heads, size]."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        padded = F.scaled_dot_product_attention(
            queries.pad(query).transpose(1, 2),
            keys.pad(key).transpose(1, 2),
            keys.pad(value).transpose(1, 2),
            attn_mask=None if causal else keys.mask[:, None, None, :],
            is_causal=causal,
        )
    return queries.unpad(padded.transpose(1, 2))
