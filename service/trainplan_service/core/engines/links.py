"""Seconds that collectives take, as rings (Thakur, Rabenseifner and Gropp, 2005)."""

from typing import NamedTuple


class Links(NamedTuple):
    """Ranks are laid out as in Megatron: tensor-parallel ones next to each other, then context, data and pipeline.

    A collective's `stride` is how far apart its ranks are, which decides how many of them share a node.
    """

    per_node: int
    inside: float  # bytes a second
    across: float  # the same, for one GPU's share of the network

    def all_gather(self, size: float, ranks: int, stride: int) -> float:
        """Of `size` bytes in all. A ring of n ranks moves (n - 1) / n of them: first inside nodes, then across."""
        local = min(ranks, max(self.per_node // stride, 1))
        share_inside = 1 - 1 / local
        share_across = 1 / local - 1 / ranks
        return size * (share_inside / self.inside + share_across / self.across)

    def reduce_scatter(self, size: float, ranks: int, stride: int) -> float:
        """The same ring, run the other way."""
        return self.all_gather(size, ranks, stride)

    def all_reduce(self, size: float, ranks: int, stride: int) -> float:
        """A reduce-scatter, and then an all-gather."""
        return 2 * self.all_gather(size, ranks, stride)
