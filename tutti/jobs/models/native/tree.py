"""The distinct prefixes of given candidates, all at once."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.arrays import IdLists, Indices
from tutti.jobs.data.vocabulary import BOS, EOS
from tutti.jobs.models.device import Device
from tutti.jobs.models.native.attention import KeyLists
from tutti.jobs.models.native.prefixes import Memory, Prefixes
from tutti.jobs.models.packed import Recurrence


class Tree(Prefixes):
    """A prefix tree for each list of candidates. The nodes are numbered depth first, list after list.

    An edge is a token of a candidate, or its EOS, and leaves the node of the prefix before it. A candidate that is as
    long as its list's limit has no edge for EOS. `edges` holds their nodes, tokens and candidates, sorted by node.
    """

    def __init__(
        self,
        lists: Sequence[IdLists],
        memory: Memory | None,
        device: Device,
        limits: Indices | None = None,
        starts: Indices | int = BOS,
        eos: int = EOS,
    ) -> None:
        """`starts` is the token before each candidate. No candidate holds `eos`."""
        self.memory, self.device = memory, device
        candidates = list(chain.from_iterable(lists))
        owners = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
        lengths = np.fromiter(map(len, candidates), np.int64) + 1
        inside = np.arange(lengths.max()) < lengths[:, None]
        text = np.full((len(candidates), lengths.max() + 1), eos)
        text[:, 0], text[:, 1:-1][inside[:, 1:]] = starts, np.fromiter(chain.from_iterable(candidates), np.int64)

        # Once sorted, a candidate shares as much with the one above as with any earlier one.
        order = np.lexsort((*text.T[::-1], owners))
        text, owners, inside = text[order], owners[order], inside[order]
        new = inside.copy()
        new[1:] &= np.logical_or.accumulate(text[1:, :-1] != text[:-1, :-1], axis=1) | (np.diff(owners) > 0)[:, None]
        self._paths = np.maximum.accumulate(np.where(new, new.cumsum().reshape(new.shape) - 1, 0), axis=0)
        self._rows, self._depths = np.nonzero(new)
        self._owners = owners[self._rows]
        self.tokens, self.positions = device.upload(text[:, :-1][new]), device.upload(self._depths.copy())

        if limits is not None:
            inside &= (text[:, 1:] != eos) | (np.arange(lengths.max()) != limits[owners, None])
        by_node = np.argsort(self._paths[inside], kind="stable")
        self.edges = self._paths[inside][by_node], text[:, 1:][inside][by_node], order.repeat(inside.sum(1))[by_node]

        paths, rows = device.upload(self._paths), device.upload(self._rows.copy())
        self.past = KeyLists(paths, rows, self.positions + 1, most_rows=int(np.bincount(self._rows).max()))
        if memory:
            most_rows = int(np.bincount(self._owners).max())
            self.source = KeyLists.of_sentences(memory.source, device.upload(self._owners), most_rows)

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        order, sizes = np.argsort(self._depths, kind="stable"), np.bincount(self._depths)
        places = order.argsort()
        places_in_level = places - (sizes.cumsum() - sizes)[self._depths]
        above = places_in_level[self._paths[self._rows, self._depths - 1]]
        table = np.stack([order, self._owners[order], np.where(self._depths, above, self._owners)[order]])
        nodes, *links = self.device.upload(table)
        levels = (each.split(sizes.tolist()) for each in (inputs.index_select(0, nodes), *links))
        states = [initial]
        for level, sentences, parents in zip(*levels, strict=True):
            states.append(step(level, sentences, states[-1].index_select(0, parents)))
        return torch.cat(states[1:]).index_select(0, self.device.upload(places))
