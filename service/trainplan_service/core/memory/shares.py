"""One GPU's share of what a pipeline stage has live, under tensor parallelism."""

from functools import lru_cache
from typing import NamedTuple

from trainplan_service.core.memory.liveness import Ledger, fullest
from trainplan_service.core.memory.timeline import Walk
from trainplan_service.core.models.dimensions import Dimension, Scale


class Cuts(NamedTuple):
    """The GPUs among which tensors are split, by their shard axis."""

    width: int
    sequence: int

    def ways(self, scale: Scale) -> int:
        if scale.shard_axis == "width":
            return self.width
        return self.sequence if scale.shard_axis == "sequence" else 1


class Term(NamedTuple):
    scale: Scale
    bytes: int  # on one GPU, for each unit of the scale


class Tensors(NamedTuple):
    """What the forward and backward passes have live on one GPU, at one moment."""

    terms: tuple[Term, ...]
    fixed: int  # the terms' bytes that depend on neither the batch nor a length
    growth: tuple[int, ...]  # the other terms' bytes, summed where they grow alike; for comparing moments
    gradients_done: int  # parameters


class Waiting(NamedTuple):
    """Other micro batches, which a pipeline stage has run forward and not yet backward."""

    micro_batches: int = 0
    each_keeps: Ledger = ()


@lru_cache(maxsize=1024)
def fullest_shares(walk: Walk, waiting: Waiting, cuts: Cuts, offloads_checkpoints: bool) -> list[Tensors]:
    """The moments of a walk that can be one GPU's peak."""
    by_size: dict[Ledger, Tensors] = {}
    for ledger in walk.moments:
        if others := waiting.micro_batches:
            ledger = tuple(own + others * kept for own, kept in zip(ledger, waiting.each_keeps, strict=True))
        tensors = share_of(walk.scales, ledger, cuts, offloads_checkpoints)
        by_size[tensors.fixed, *tensors.growth, tensors.gradients_done] = tensors
    return [by_size[size] for size in fullest(by_size)]


def share_of(scales: tuple[Scale, ...], ledger: Ledger, cuts: Cuts, offloads_checkpoints: bool) -> Tensors:
    *sizes, gradients_done = ledger
    terms = []
    totals: dict[tuple[bool, tuple[Dimension, ...]], int] = {}
    for scale, size in zip(scales, sizes, strict=True):
        on_host = offloads_checkpoints and scale.part == "checkpoints"
        own = 0 if on_host else size // cuts.ways(scale)
        grows_with = (scale.per_row, scale.dimensions)
        totals[grows_with] = totals.get(grows_with, 0) + own
        if own:
            terms.append(Term(scale, own))
    fixed = totals.pop((False, ()))
    return Tensors(tuple(terms), fixed, growth=tuple(totals.values()), gradients_done=gradients_done)
