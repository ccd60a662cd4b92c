"""Attention within and between whole sentences."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tutti.jobs.models.packed import Packed
from tutti.jobs.simd import LANES

BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN, which builds a plan for each new shape."""


def attend(query: Tensor, key: Tensor, value: Tensor, queries: Packed, keys: Packed, causal: bool = False) -> Tensor:
    """Sentence i of `queries` attends to sentence i of `keys`. Tensors are [tokens, heads, size].

    Each device's kernel takes a second or more to import, so only the one in use is.
    """
    size = query.shape[2]
    if query.is_cpu and query.dtype == torch.float32 and size % LANES == 0:
        from tutti.jobs.models.cpu_attention import attend_ragged

        return attend_ragged(query, key, value, queries.offsets, keys.offsets, causal)
    if query.is_cuda and query.dtype == torch.bfloat16 and size % 8 == 0 and size <= 256:
        from torch.nn.attention.varlen import varlen_attn

        layout = queries.device_offsets, keys.device_offsets, queries.longest, keys.longest
        return cast(Tensor, varlen_attn(query, key, value, *layout, window_size=(-1, 0 if causal else -1)))
    return attend_padded(query, key, value, queries, keys, causal)


def attend_padded(query: Tensor, key: Tensor, value: Tensor, queries: Packed, keys: Packed, causal: bool) -> Tensor:
    """The same for any device, type and size of head."""
    with sdpa_kernel(BACKENDS):
        padded = F.scaled_dot_product_attention(
            queries.pad(query).transpose(1, 2),
            keys.pad(key).transpose(1, 2),
            keys.pad(value).transpose(1, 2),
            attn_mask=None if causal else keys.mask[:, None, None, :],
            is_causal=causal,
        )
    return queries.unpad(padded.transpose(1, 2))
