"""Token sequences whose shared prefixes are computed once."""

from collections.abc import Sequence

import numpy as np

from tutti.jobs.arrays import IdLists, Indices, offsets_of
from tutti.jobs.models.device import Device
from tutti.jobs.models.native.prefixes import Memory
from tutti.jobs.models.native.tree import Tree


class Sequences(Tree):
    """A prefix tree for each list of sequences. They are a decoder's whole input, with nothing added or ended."""

    def __init__(self, lists: Sequence[IdLists], memory: Memory | None, device: Device) -> None:
        firsts = np.array([ids[0] for each in lists for ids in each])
        super().__init__([[ids[1:] for ids in each] for each in lists], memory, device, starts=firsts, eos=-1)
        nodes, _, sequences = self.edges
        self.nodes: Indices = nodes[np.argsort(sequences, kind="stable")]
        """The node of each token, one sequence after another."""
        self.lengths: Indices = np.bincount(sequences)

    def last(self, counts: Indices) -> Indices:
        """The nodes of that many tokens at the end of each sequence."""
        firsts = self.lengths.cumsum() - counts
        return np.asarray(self.nodes[np.arange(counts.sum()) + (firsts - offsets_of(counts)[:-1]).repeat(counts)])
