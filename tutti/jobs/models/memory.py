"""Going on with less at a time when the memory runs out."""

from collections.abc import Callable, Sequence

import torch

from tutti.jobs.errors import JobError


def is_out_of_memory(error: BaseException) -> bool:
    """A CPU's allocator and cuBLAS say so only in their messages."""
    signs = "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDA error: out of memory"
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def in_halves[Item, Result](function: Callable[[list[Item]], Result], items: Sequence[Item]) -> list[Result]:
    """One result for all the items or, if they do not fit, one for each run of them that does."""
    results, start, size = [], 0, len(items)
    while part := list(items[start : start + size]):
        try:
            results.append(function(part))
            start += size
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if (size := len(part) // 2) == 0:
                advice = "Give the step more of the GPU, or take a narrower beam, fewer members or shorter lines."
                raise JobError(f"Even one sentence does not fit in memory. {advice}") from None
    return results
