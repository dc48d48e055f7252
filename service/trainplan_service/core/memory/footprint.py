"""A placement's memory at one sequence length: the peak, what a card must have beyond it, and the verdict."""

from typing import NamedTuple

from trainplan_service.core.hardware import Placement
from trainplan_service.core.limits import INT32_MAX
from trainplan_service.core.memory.moments import Moment, moments
from trainplan_service.core.models.description import FULL
from trainplan_service.core.schema.estimates import Verdict
from trainplan_service.core.workload import Workload

MIB = 2**20
# The upper figures of Stas Bekman's Machine Learning Engineering: 0.5 to 0.9 GiB for the context, 1.5 GiB for NCCL.
CUDA_CONTEXT_BYTES = 920 * MIB
NCCL_BYTES = 1536 * MIB
# Only memory that is freed and taken again can fragment. On one GPU in IBM's fms-acceleration runs, nvidia-smi shows
# about 30% of that memory on top of the peak, some of it cache that would be given back. We allow one part in four.
FRAGMENTATION_PARTS = 4

# At one moment, fixed + per_example x the micro batch are allocated; then the moment, its rows and their length.
Line = tuple[int, int, Moment, int, int]


class Footprint(NamedTuple):
    lines: list[Line]
    context: int  # GPUs that split each row
    resident: int  # bytes that are allocated once, and so do not fragment
    outside: int  # bytes that PyTorch does not count
    host_fixed: int  # bytes on each node
    host_per_example: int

    def peak(self, batch: int) -> int:
        return max([line[0] + line[1] * batch for line in self.lines])

    def fragmentation(self, peak: int) -> int:
        return (peak - self.resident) // FRAGMENTATION_PARTS

    def required(self, peak: int) -> int:
        return peak + self.outside + self.fragmentation(peak)

    def verdict(self, peak: int, usable: int) -> Verdict:
        return "fits" if self.required(peak) <= usable else "tight" if peak + self.outside <= usable else "does_not_fit"

    def largest_batch(self, usable: int) -> int:
        """`required` solved for the peak, then each line solved for the batch."""
        room = usable - self.outside - self.resident
        highest = self.resident + (FRAGMENTATION_PARTS * room + FRAGMENTATION_PARTS - 1) // (FRAGMENTATION_PARTS + 1)
        largest = INT32_MAX
        for fixed, per_example, _, _, _ in self.lines:
            if fixed + per_example * largest > highest:
                largest = max((highest - fixed) // per_example, 0) if per_example else 0
        return largest

    def host(self, batch: int) -> int:
        return self.host_fixed + self.host_per_example * batch

    def at_peak(self, batch: int) -> tuple[Moment, dict[str, int]]:
        """The fullest moment, and its bytes by name."""
        _, _, moment, rows, length = max(self.lines, key=lambda line: line[0] + line[1] * batch)
        states, tensors, local = moment.states, moment.tensors, -(-length // self.context)
        rows *= 1 if moment.phase == "evaluation" else batch
        per_token = tensors.per_token - tensors.checkpoints - tensors.logits
        return moment, {
            "weights": states.weights,
            "reference_model": states.reference,
            "gradients": moment.gradients,
            "optimizer_state": states.optimizer - states.paged,
            "activations": rows * (tensors.per_row + local * per_token),
            "checkpoints": rows * local * tensors.checkpoints,
            "attention_scores": local * length * (rows * tensors.per_score + tensors.per_pair),
            "logits": rows * local * tensors.logits,
            "optimizer_temporaries" if moment.phase == "optimizer" else "weight_temporaries": tensors.fixed,
            "communication_buffers": moment.buffers,
        }


def footprint(workload: Workload, placement: Placement, accumulation: int, eval_batch: int | None = None) -> Footprint:
    recipe, rows, context = workload.recipe, workload.rows, placement.context
    variants = [(recipe, workload.positions)]
    if recipe.past_window and recipe.weight_size == FULL and not recipe.autocast:
        # A batch just short of the window has no mask, so it gets the math kernel, which can need more.
        variants.insert(0, (recipe._replace(past_window=False), workload.architecture.shape.sliding_window - 1))
    in_flight = min(accumulation, max(placement.pipeline, 2))
    lines: list[Line] = []
    for variant, length in variants:
        found = moments(workload.architecture, variant, workload.job.optimizer, placement, in_flight, bool(eval_batch))
        local = -(-length // context)
        for moment in found.moments:
            _, per_row, per_token, per_score, per_pair, _, _, _ = moment.tensors
            fixed = moment.fixed + local * length * per_pair
            per_example = rows * (per_row + local * (per_token + length * per_score))
            if eval_batch and moment.phase == "evaluation":
                lines.append((fixed + per_example * eval_batch, 0, moment, rows * eval_batch, length))
            else:
                lines.append((fixed, per_example, moment, rows, length))
    outside = CUDA_CONTEXT_BYTES + NCCL_BYTES * (placement.gpus > 1) + found.paged
    host_per_example = found.host_per_token * rows * local * placement.per_node
    return Footprint(lines, context, found.resident, outside, found.host * placement.per_node, host_per_example)
