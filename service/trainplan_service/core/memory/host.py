"""What one node's host memory holds in each phase of a run."""

from fractions import Fraction
from math import ceil
from typing import NamedTuple

from trainplan_service.core.hardware import Placement
from trainplan_service.core.limits import INT32_MAX
from trainplan_service.core.memory import whole_model
from trainplan_service.core.memory.evaluating import gathered_logits
from trainplan_service.core.memory.footprint import Footprint
from trainplan_service.core.models.description import FULL
from trainplan_service.core.schema.estimates import PeakPhase, Verdict
from trainplan_service.core.workload import Workload

# Of a node's memory, what a run's tensors may fill. The rest is for the system, the processes and the data loaders.
HOST_MEMORY_SHARE = Fraction(9, 10)


class HostLine(NamedTuple):
    """One phase. Only offloaded checkpoints grow with the micro batch."""

    phase: PeakPhase
    fixed: dict[str, int]  # bytes, by what they hold
    per_example: int = 0

    def total(self, batch: int) -> int:
        return sum(self.fixed.values()) + self.per_example * batch


class HostFootprint(NamedTuple):
    lines: list[HostLine]

    def fullest_line(self, batch: int) -> HostLine:
        return max(self.lines, key=lambda line: line.total(batch))

    def peak(self, batch: int) -> int:
        return self.fullest_line(batch).total(batch)

    def required(self, batch: int) -> int:
        """Bytes that the node must have."""
        return ceil(self.peak(batch) / HOST_MEMORY_SHARE)

    def verdict(self, batch: int, node_bytes: int) -> Verdict:
        peak = self.peak(batch)
        if peak <= usable_host_bytes(node_bytes):
            return "fits"
        return "tight" if peak <= node_bytes else "does_not_fit"

    def largest_batch(self, node_bytes: int) -> int:
        """Whose verdict is fits."""
        largest = INT32_MAX
        for line in self.lines:
            room = usable_host_bytes(node_bytes) - line.total(batch=0)
            if room < 0:
                return 0
            if line.per_example:
                largest = min(largest, room // line.per_example)
        return largest


def usable_host_bytes(node_bytes: int) -> int:
    return node_bytes * HOST_MEMORY_SHARE.numerator // HOST_MEMORY_SHARE.denominator


def host_footprint(workload: Workload, placement: Placement, memory: Footprint) -> HostFootprint:
    """Of the first node, whose first rank saves. Offloaded checkpoints are at their most when backward starts."""
    offloaded = {"offloaded state": memory.host_fixed}
    lines = [HostLine("backward", offloaded, memory.host_per_example)]
    if whole_model.copies_on_host(placement):
        lines.append(HostLine("loading", _while_loading(workload, placement)))
    if logits := gathered_logits(workload):
        # Every rank turns them into NumPy arrays, which cannot be bf16 (trainer_pt_utils.py, nested_numpify).
        lines.append(HostLine("evaluation", offloaded | {"gathered predictions": placement.per_node * FULL * logits}))
    if placement.saving != "sharded":
        lines.append(HostLine("saving", offloaded | _gathered_to_save(workload, placement)))
    return HostFootprint(lines)


def _while_loading(workload: Workload, placement: Placement) -> dict[str, int]:
    """The optimizer has no state yet, but offloaded shards are made while the whole model is still there."""
    whole = whole_model.as_loaded(workload.architecture, workload.recipe, placement)
    one_copy = whole.weights + whole.reference
    found = {"whole weights": whole_model.copies_on_host(placement) * one_copy}
    if placement.offload == "all" and placement.loading == "host_once":
        found["offloaded weights"] = placement.per_node * one_copy // (placement.slices * placement.weight_shards)
    return found


def _gathered_to_save(workload: Workload, placement: Placement) -> dict[str, int]:
    kept = whole_model.as_kept(workload.architecture, workload.recipe, placement)
    return {
        "gathered weights": whole_model.saved_weights(kept, placement),
        "gathered optimizer state": whole_model.saved_optimizer_state(kept, placement, workload.job.optimizer),
    }
