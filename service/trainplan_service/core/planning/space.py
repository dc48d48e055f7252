"""What the planner may choose from: offers, GPU counts, and the layouts that each trainer can run."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import isqrt
from typing import Any, NamedTuple

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.exact import ceil_div
from trainplan_service.core.hardware import DEEPSPEED, SHARDS_WEIGHTS, Placement, Split
from trainplan_service.core.schema.catalog import Gpu, Instance
from trainplan_service.core.schema.common import Given
from trainplan_service.core.schema.job import CheckpointPolicy, Offload, Sharding
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.registry import TRAINERS
from trainplan_service.core.workload import Workload

TENSOR_SIZES = 1, 2, 4, 8
PIPELINE_SIZES = 1, 2, 3, 4, 6, 8, 16, 32
CONTEXT_SIZES = 1, 2, 4, 8
LARGEST_MICRO_BATCH = 4096


SPLITS = "tensor_parallel_size", "pipeline_parallel_size", "context_parallel_size"


class Offer(NamedTuple):
    instance: Instance
    gpu: Gpu
    usable: int  # bytes on each GPU


class Space:
    """The choices for one job and trainer, less those that `fixed` rules out."""

    def __init__(self, workload: Workload, trainer: Trainer, fixed: Given, writable: Sequence[Sharding]) -> None:
        """`writable` are the shardings that the asked-for config formats can express."""
        self.trainer, self.fixed, self.writable = trainer, fixed, writable
        self.can = TRAINERS[trainer].abilities
        self._check_fixed()
        c, layers = workload.architecture.shape, workload.totals.layers
        options = (
            [size for size in TENSOR_SIZES if c.num_key_value_heads % size == 0],
            [size for size in PIPELINE_SIZES if size <= max(layers, 1)],
            [size for size in CONTEXT_SIZES if size <= (workload.job.sequence_length or 1)],
        )
        free = workload.job.method == "full" and workload.job.task == "causal_lm"  # these stacks split nothing else
        tensor, pipeline, context = (
            self.choices(name, sizes if free and name in self.can.splits else [1])
            for name, sizes in zip(SPLITS, options, strict=True)
        )
        self.splits: list[Split] = sorted(
            product(tensor, pipeline, context), key=lambda s: (s[0] * s[1] * s[2], s[::-1])
        )
        policies = self.choices("checkpoint_policy", self.can.checkpoint_policies)
        on = self.choices("gradient_checkpointing", [True] if "checkpoint_policy" in fixed else [False, True])
        self.policies: list[CheckpointPolicy | None] = [None] * (False in on) + list(policies) * (True in on)
        self.has_layers = layers > 0
        self.trains_all = workload.job.method == "full"  # adapters have next to no state to offload
        if not layers:
            self.policies = [None]

    def choices(self, name: str, otherwise: Any) -> Any:
        return [self.fixed[name]] if name in self.fixed else otherwise

    def _check_fixed(self) -> None:
        for name in SPLITS:
            if self.fixed.get(name, 1) > 1 and name not in self.can.splits:
                able = " or ".join(each.name for each in TRAINERS.values() if name in each.abilities.splits)
                problem = f"is {self.fixed[name]}, which is not planned for {self.trainer}; set run.trainer to {able}"
                raise RefusalError("UNSUPPORTED", f"fixed.{name}", problem)
        if self.fixed.get("sharding", "ddp") not in self.can.shardings:
            problem = (
                f"is {self.fixed['sharding']}, which {self.trainer} cannot run; give {' or '.join(self.can.shardings)}"
            )
            raise RefusalError("UNSUPPORTED", "fixed.sharding", problem)

    def nodes_for(self, instance: Instance, gpus: int) -> int | None:
        """The fewest nodes that share the GPUs evenly, if they leave less than half of each node idle."""
        physical, most = instance.gpus_per_node, instance.max_node_count or gpus
        if "gpus_per_node" in self.fixed:
            sizes = [min(self.fixed["gpus_per_node"], gpus)]
        else:
            sizes = (
                [gpus]
                if gpus <= physical
                else list(range(physical, 0 if "gpu_count" in self.fixed else physical // 2, -1))
            )
        return next(
            (gpus // size for size in sizes if size <= physical and gpus % size == 0 and gpus // size <= most), None
        )

    def placements(
        self, gpus: int, per_node: int, split: Split, policy: CheckpointPolicy | None, may_offload: bool
    ) -> Iterator[Placement]:
        """Simplest first."""
        if split[0] > per_node and "tensor_parallel_size" not in self.fixed:
            return
        offloads: list[Offload] = self.choices(
            "offload", ["none", "optimizer", "all"] if may_offload and self.trains_all else ["none"]
        )
        shardings = self.choices(
            "sharding", self.can.shardings if split == (1, 1, 1) else self.can.shardings_when_split
        )
        for offload, sharding in product(offloads, shardings):
            if offload != "none" and not self._offloads(sharding, offload):
                continue
            if "sharding" not in self.fixed and (
                sharding not in self.writable
                or (sharding == "hybrid" and per_node == gpus)  # the same as fsdp
                or (sharding != "ddp" and gpus == 1 and offload == "none")  # only adds buffers
                or (sharding in SHARDS_WEIGHTS and not self.has_layers)  # to wrap
                or (sharding == "ddp" and gpus > 1 and not self.can.replicates_on_several_gpus)
                or (sharding == "fsdp" and split[1] > 1)
            ):
                continue
            yield Placement(gpus, per_node, *split, sharding, offload, policy)

    def _offloads(self, sharding: Sharding, offload: Offload) -> bool:
        if not self.can.offloads:
            return False
        if offload == "all":
            return sharding in SHARDS_WEIGHTS
        return sharding in DEEPSPEED or {"sharding", "offload"} <= self.fixed.keys()

    def batches(self, target: int, ranks: int, exact: bool) -> list[tuple[int, int]]:
        """Micro batches, largest first, each with its accumulation. Inexact ones overshoot as little as they can."""
        micro, steps = self.fixed.get("per_device_batch_size"), self.fixed.get("gradient_accumulation_steps")
        share = ceil_div(target, ranks)
        if micro or steps:
            micro = micro or ceil_div(share, steps or 1)
            found = [(micro, steps or ceil_div(share, micro))]
        else:
            found = [(size, share // size) for size in reversed(divisors(share)) if size <= LARGEST_MICRO_BATCH]
        return [(micro, steps) for micro, steps in found if not exact or micro * steps * ranks == target]

    def gpu_counts(self, instance: Instance, target: int, most: int, exact: bool) -> dict[int, list[Split]]:
        """With the splits that leave a number of data-parallel ranks which suits the target."""
        if "gpu_count" in self.fixed:
            counts = [self.fixed["gpu_count"]]
        elif exact:
            return _exact_counts(target, most, tuple(self.splits))
        else:  # one node in part, then whole nodes: each number up to 8, and doublings of 5 to 8
            nodes = {*range(1, 9), *(size << shift for size in range(5, 9) for shift in range(15))}
            counts = sorted(
                {*range(1, min(instance.gpus_per_node, 8)), *(instance.gpus_per_node * count for count in nodes)}
            )
        found: dict[int, list[Split]] = {}
        for gpus, split in product(counts, self.splits):
            ranks, rest = divmod(gpus, split[0] * split[1] * split[2])
            if gpus <= most and not rest and ("gpu_count" in self.fixed or ranks < 2 * target):
                found.setdefault(gpus, []).append(split)
        return found


@lru_cache(maxsize=8)
def _exact_counts(target: int, most: int, splits: tuple[Split, ...]) -> dict[int, list[Split]]:
    found: dict[int, list[Split]] = {}
    for split, ranks in product(splits, divisors(target)):
        if (gpus := ranks * split[0] * split[1] * split[2]) <= most:
            found.setdefault(gpus, []).append(split)
    return found


@lru_cache(maxsize=256)
def divisors(number: int) -> list[int]:
    small = [each for each in range(1, isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})
