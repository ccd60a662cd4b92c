"""A stand-in for a GPU. Its tensors claim another device and compute on the CPU.

As on a card, mixing devices fails, and so does a read back to the host while a graph is recorded. Reads and operations
are counted. A graph repeats its recorded operations on the same tensors, so a value that the host baked in shows.

It cannot show speed, memory use, streams, NCCL, torch.compile or CUDA's own kernels. Plain torch stands in for
FlashAttention and for the Triton kernels, and its autocast knows only the matrix multiplications.
"""

from collections import Counter
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

from tutti.jobs.models.devices.gpu.device import Gpu

aten, NAME = torch.ops.aten, "standin"
COUNTS = Counter()
"""Of `reads` and of `launches`. A replayed graph is one launch, and a view is none."""
READS = aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select
CROSSING = aten.copy_, aten._to_copy
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_tapes = []


class Backend(_DummyBackendModule):
    manual_seed = staticmethod(torch.default_generator.manual_seed)

    def is_available(self):
        """So that no library takes it up unasked."""
        return False

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


_setup_privateuseone_for_python_backend(NAME, Backend())
PLACE = torch.device(NAME, 0)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = inner.shape, inner.stride(), inner.storage_offset()
        remote = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=inner.dtype, device=PLACE)
        remote.inner = inner
        return remote

    def __repr__(self):
        return f"Remote({self.inner})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        kwargs, packet = kwargs or {}, operation.overloadpacket
        if _is_composite(operation):  # Inference mode hands these over whole.
            return operation._op_dk(COMPOSITE, *args, **kwargs)
        given = {id(_inner(each)): each for each in _tensors((args, kwargs))}
        if packet not in CROSSING and any(type(each) is not cls and each.ndim for each in given.values()):
            raise RuntimeError(f"{operation} was given tensors on two devices.")
        to_host = (kwargs.get("device") or PLACE).type == "cpu" or (packet is aten.copy_ and type(args[0]) is not cls)
        masked = packet is aten.index and any(each.dtype == torch.bool for each in args[1] if each is not None)
        if packet in READS or to_host or masked:
            assert not _tapes, f"{operation} waits for the device while a graph is recorded."
            COUNTS["reads"] += 1
        result = launch(
            WIDE.get(operation, operation), *args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {})
        )
        if type(out := kwargs.get("out", args[0])) is cls and out.shape != out.inner.shape:
            out.data = cls(out.inner)
        with torch.inference_mode(args[0].is_inference()) if operation.is_view else nullcontext():
            wrap = lambda each: given[id(each)] if id(each) in given and not operation.is_view else cls(each)  # noqa: E731
            return result if to_host else _each(wrap, result)


@cache
def _is_composite(operation):
    return operation.has_kernel_for_dispatch_key(COMPOSITE)


def _each(function, value):
    """The arguments or results of an operation, with the function applied to their tensors."""
    if type(value) in (list, tuple):
        return type(value)([_each(function, part) for part in value])
    if type(value) is dict:
        return {name: _each(function, part) for name, part in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def _tensors(value):
    _each((found := []).append, value)
    return found


def _inner(tensor):
    return tensor.inner if type(tensor) is Remote else tensor


def launch(function, *args, **options):
    args, options = _each(_inner, (args, options))
    if getattr(function, "is_view", False):
        return function(*args, **options)
    if not _tapes:
        COUNTS["launches"] += "empty" not in function.__name__
        return function(*args, **options)
    # Recording computes nothing, so what would be written is left as it is.
    writes = function.__name__.partition(".")[0].endswith("_") or ("out" in options and options["out"].numel())
    result = options.get("out", args[0]) if writes else function(*args, **options)
    _tapes[-1].append((function, args, options, [] if writes else _tensors(result)))
    return result


class Recorder:
    def record(self, function):
        _tapes.append(tape := [])
        try:
            result = function()
        finally:
            _tapes.pop()
        COUNTS["recordings"] += 1

        def replay():
            COUNTS["launches"] += 1
            for operation, args, options, results in tape:
                for old, new in zip(results, _tensors(operation(*args, **options)), strict=False):
                    old.copy_(new)

        return replay, result


def _wide_mm(left, right, out_dtype, out=None):
    assert left.dtype == right.dtype != out_dtype
    return torch.mm(left.to(out_dtype), right.to(out_dtype), out=out)


def _wide_addmm(start, left, right, out_dtype, out):
    return torch.add(start, _wide_mm(left, right, out_dtype), out=out)


WIDE = {aten.mm.dtype: _wide_mm, aten.mm.dtype_out: _wide_mm, aten.addmm.dtype_out: _wide_addmm}


def _empty(size, stride=None, dtype=None, **_):
    inner = torch.empty_strided(size, stride, dtype=dtype) if stride else torch.empty(size, dtype=dtype)
    return Remote(inner)


def _copy_from(source, target, non_blocking=False):
    target.inner.copy_(source)
    return target


def _autocast(operation):
    def cast(*args, **kwargs):
        dtype = torch.get_autocast_dtype(NAME)
        args = _each(lambda each: each.to(dtype) if each.is_floating_point() else each, args)
        with torch.autocast(NAME, enabled=False):
            return operation(*args, **kwargs)

    return cast


_KERNELS, _FALLBACKS = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")
for name, kernel in {"empty.memory_format": _empty, "empty_strided": _empty, "_copy_from": _copy_from}.items():
    _KERNELS.impl(name, kernel, "PrivateUse1")
_FALLBACKS.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
for name in ("linear", "matmul", "scaled_dot_product_attention"):
    _KERNELS.impl(name, _autocast(getattr(aten, name).default), "AutocastPrivateUse1")


def _flash(query, key, value, queries, keys, *_, window_size):
    assert query.dtype in (torch.float16, torch.bfloat16)
    rows, columns = (torch.arange(len(each), device=PLACE, dtype=torch.int32) for each in (query, key))
    seen = torch.searchsorted(queries, rows, right=True)[:, None] == torch.searchsorted(keys, columns, right=True)
    seen = seen & (columns <= rows[:, None]) if window_size[1] == 0 else seen
    with sdpa_kernel(SDPBackend.MATH):
        return F.scaled_dot_product_attention(*(each.transpose(0, 1) for each in (query, key, value)), seen).transpose(
            0, 1
        )


def _attend(query, key, value, lists):
    def kernel(query, key, value, slots, groups, counts):
        seen = (torch.arange(slots.shape[1]) < counts[:, None])[:, None, None]
        key, value = (each[slots[groups]].transpose(1, 2).float().where(seen.mT, 0) for each in (key, value))
        return F.scaled_dot_product_attention(query[:, :, None].float(), key, value, seen)[:, :, 0].to(query.dtype)

    return Remote(launch(kernel, query, key, value, lists.slots, lists.groups, lists.counts))


def _normalise(x, gain, shift, epsilon, out):
    launch(lambda x, *both, out: out.copy_(F.layer_norm(x, x.shape[1:], *both, epsilon)), x, gain, shift, out=out)
    return out


class StandIn(Gpu):
    """By default like an A100. With a `major` of 7 it is like a V100, without Triton."""

    place, backend = PLACE, "gloo"

    def __init__(self, share=1, major=8):
        self.major, self.limit = major, 1
        super().__init__(share)
        self.recorder, self.has_flash = Recorder(), major >= 8

    @property
    def has_triton(self):
        return self.major >= 8

    def _properties(self):
        return SimpleNamespace(name="stand-in", total_memory=40 << 30, major=self.major)

    def _limit(self, fraction):
        self.limit = fraction

    def upload(self, array):
        return Remote(torch.from_numpy(array).clone())


def replace_kernels(monkeypatch):
    monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", _flash)
    monkeypatch.setattr("tutti.jobs.models.devices.gpu.search_kernels.attend", _attend)
    monkeypatch.setattr("tutti.jobs.models.devices.gpu.search_kernels.normalise", _normalise)
