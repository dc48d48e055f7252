"""A placement's memory at one sequence length: the peak, what a card must have beyond it, and the verdict."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from trainplan_service.core.hardware import Placement
from trainplan_service.core.limits import INT32_MAX
from trainplan_service.core.memory.allocator import SizedHole, lost_bytes
from trainplan_service.core.memory.evaluating import evaluation_batch, evaluation_of
from trainplan_service.core.memory.moments import Moment, Moments, moments
from trainplan_service.core.memory.shares import Term
from trainplan_service.core.memory.whole_model import LOADS_ON_EACH_GPU
from trainplan_service.core.models.description import HALF
from trainplan_service.core.models.dimensions import Lengths, Scale
from trainplan_service.core.schema.estimates import Verdict
from trainplan_service.core.workload import Workload

MIB = 2**20
# The upper figures of Stas Bekman's Machine Learning Engineering: 0.5 to 0.9 GiB for the context, 1.5 GiB for NCCL.
CUDA_CONTEXT_BYTES = 920 * MIB
NCCL_BYTES = 1536 * MIB


class Line(NamedTuple):
    """At one moment, the bytes that are allocated, by the micro batch."""

    fixed: int
    per_example: int
    moment: Moment
    lengths: Lengths
    per_pair_of_examples: int = 0  # where attention joins the rows into one

    def bytes(self, batch: int) -> int:
        return self.fixed + (self.per_example + self.per_pair_of_examples * batch) * batch


class _Covered(NamedTuple):
    """One of the batches that can be the fullest."""

    moments: Moments
    units: dict[Scale, int]


@dataclass
class Footprint:
    lines: list[Line]
    covered: list[_Covered]
    rows: int  # in an example
    eval_batch: int
    nccl: int
    paged: int
    host_fixed: int  # bytes on each node
    host_per_example: int
    loads_whole_model: bool
    _required: dict[int, int] = field(default_factory=dict)  # by micro batch; an answer asks for one several times

    @cached_property
    def holes(self) -> list[SizedHole]:
        """Sized only when asked for, as many of the layouts that are tried overfill the card without them."""
        return [hole for found, units in self.covered for hole in _holes(found, units, self.rows, self.eval_batch)]

    @property
    def outside(self) -> int:
        """Bytes on the card that PyTorch does not count."""
        return CUDA_CONTEXT_BYTES + self.nccl + self.paged

    def peak(self, batch: int) -> int:
        return max([line.bytes(batch) for line in self.lines])

    def fullest_line(self, batch: int) -> Line:
        return max(self.lines, key=lambda line: line.bytes(batch))

    def freed_after_loading(self, batch: int) -> int:
        """By how much the peak of loading is above every later one."""
        if not self.loads_whole_model:
            return 0
        return self.peak(batch) - max([line.bytes(batch) for line in self.lines if line.moment.phase != "loading"])

    def fragmentation(self, *, batch: int) -> int:
        """The steps' holes lie on top of their own peak. A whole model that was only loaded is gone by then."""
        lost = lost_bytes(self.holes, batch)
        return max(sum(lost.values()) - self.freed_after_loading(batch), lost.get("loading", 0))

    def required(self, *, batch: int) -> int:
        if batch not in self._required:
            self._required[batch] = self.peak(batch) + self.outside + self.fragmentation(batch=batch)
        return self._required[batch]

    def verdict(self, usable: int, *, batch: int) -> Verdict:
        if self.peak(batch) + self.outside > usable:
            return "does_not_fit"
        return "fits" if self.required(batch=batch) <= usable else "tight"

    def largest_batch(self, usable: int) -> int:
        """Whose verdict is fits. `required` never falls as the batch grows, so a bisection finds it."""
        batches = range(1, self._largest_without_fragmentation(usable) + 1)
        return bisect_right(batches, usable, key=lambda batch: self.required(batch=batch))

    def _largest_without_fragmentation(self, usable: int) -> int:
        """An upper bound, from each line solved for the batch."""
        largest = INT32_MAX
        for line in self.lines:
            room = usable - self.outside - line.fixed
            if room < 0:
                return 0
            if line.per_example:
                largest = min(largest, room // line.per_example)
        return largest

    def host(self, batch: int) -> int:
        return self.host_fixed + self.host_per_example * batch


def footprint(workload: Workload, placement: Placement, accumulation: int, eval_batch: int | None = None) -> Footprint:
    accumulation = accumulation_that_matters(accumulation, placement)
    eval_batch = evaluation_batch(workload, eval_batch)
    evaluates = evaluation_of(workload) if eval_batch else None
    lines: list[Line] = []
    covered = []
    for recipe, positions in workload.batches_to_cover():
        found = moments(workload.architecture, recipe, workload.job.optimizer, placement, accumulation, evaluates)
        lengths = workload.lengths(positions)
        units = _units(found.scales, lengths, placement.context)
        lines += _lines(found, lengths, units, workload.rows, eval_batch)
        covered.append(_Covered(found, units))

    # The last recipe is the workload's own.
    offloaded_per_row = 0
    for terms in found.checkpoints_on_host:
        _, per_row, _ = _bytes(terms, units)
        offloaded_per_row = max(offloaded_per_row, per_row)
    return Footprint(
        lines=lines,
        covered=covered,
        rows=workload.rows,
        eval_batch=eval_batch,
        nccl=NCCL_BYTES if placement.gpus > 1 else 0,
        paged=found.paged,
        host_fixed=placement.per_node * found.host,
        host_per_example=placement.per_node * workload.rows * offloaded_per_row,
        loads_whole_model=placement.loading in LOADS_ON_EACH_GPU,
    )


def accumulation_that_matters(accumulation: int, placement: Placement) -> int:
    """More than one micro batch keeps the gradients, and more than fill the pipeline make no further difference."""
    return min(accumulation, max(placement.pipeline, 2))


@lru_cache(maxsize=64)
def _units(scales: tuple[Scale, ...], lengths: Lengths, context_parallel_size: int) -> dict[Scale, int]:
    return {scale: int(scale.units(lengths, context_parallel_size)) for scale in scales}


def _bytes(terms: tuple[Term, ...], units: dict[Scale, int]) -> tuple[int, int, int]:
    """Those that are fixed, those for each row, and those for each pair of rows."""
    fixed = per_row = per_pair_of_rows = 0
    for scale, size in terms:
        if scale.per_pair_of_rows:
            per_pair_of_rows += size * units[scale]
        elif scale.per_row:
            per_row += size * units[scale]
        else:
            fixed += size * units[scale]
    return fixed, per_row, per_pair_of_rows


def _lines(found: Moments, lengths: Lengths, units: dict[Scale, int], rows: int, eval_batch: int) -> list[Line]:
    """`rows` are those of one example. An evaluation batch does not grow with the micro batch."""
    lines = []
    for moment in found.training + found.loading_and_saving:
        fixed, per_row, per_pair = _bytes(moment.tensors.terms, units)
        lines.append(Line(moment.apart_from_tensors + fixed, rows * per_row, moment, lengths, rows**2 * per_pair))
    for moment in found.evaluating:
        fixed, per_row, per_pair = _bytes(moment.tensors.terms, units)
        fixed += eval_batch * rows * per_row + (eval_batch * rows) ** 2 * per_pair
        lines.append(Line(moment.apart_from_tensors + fixed, 0, moment, lengths))
    return lines


def _holes(found: Moments, units: dict[Scale, int], rows: int, eval_batch: int) -> list[SizedHole]:
    holes = []
    for hole in found.training_holes:
        fixed, per_row, per_pair = _bytes(hole.terms, units)
        holes.append(SizedHole(hole.cause, fixed, per_example=rows * per_row, per_pair_of_examples=rows**2 * per_pair))
    for hole in found.evaluation_holes:
        fixed, per_row, per_pair = _bytes(hole.terms, units)
        holes.append(SizedHole(hole.cause, fixed + eval_batch * rows * per_row + (eval_batch * rows) ** 2 * per_pair))
    return holes


def least_state_bytes(workload: Workload, placement: Placement) -> int:
    """A quick lower bound on the peak of full tuning: the average GPU's weights, gradients and AdamW's moments."""
    if placement.offload == "all" or workload.recipe.has_adapters:
        return 0
    trained = workload.totals.trained
    size = HALF * trained // placement.weight_shards
    if placement.offload == "none":
        # With overlap_comm, even ZeRO-1 can drop each gradient as soon as it is reduced.
        size += HALF * trained // (placement.shards if placement.engine.overlap_comm else placement.gradient_shards)
        if workload.job.optimizer in ("adamw_fused", "adamw_foreach"):
            size += 2 * workload.recipe.bytes_per_weight * trained // placement.shards
    return size // placement.slices
