"""FlashAttention 2 (Dao 2023), which takes whole sentences without padding."""

from typing import cast

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from tutti.jobs.models.native.attention import Attention, SentencePairs, Visible


class FlashAttention(Attention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Visible) -> Tensor:
        size = query.shape[2]
        if not isinstance(visible, SentencePairs) or query.dtype == torch.float32 or size % 8 or size > 256:
            return super().forward(query, key, value, visible)
        from torch.nn.attention.varlen import varlen_attn  # Its import takes a second.

        queries, keys = visible.queries, visible.keys
        layout = queries.device_offsets, keys.device_offsets, queries.longest, keys.longest
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):  # Not cuDNN, which builds a plan for each new shape.
            return cast(Tensor, varlen_attn(query, key, value, *layout, window_size=(-1, 0 if visible.causal else -1)))
