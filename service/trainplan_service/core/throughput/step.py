"""One optimizer step: computing, transfers, the host and the pipeline, put together."""

from functools import cache, partial
from math import inf
from typing import NamedTuple

from trainplan_service.core.hardware import Placement, Split
from trainplan_service.core.models.description import FULL, HALF
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.schema.job import CheckpointPolicy
from trainplan_service.core.throughput.communication import Transfers, transfers
from trainplan_service.core.throughput.compute import compute_seconds, rates_of
from trainplan_service.core.throughput.constants import FITTED, Constants
from trainplan_service.core.throughput.work import Work
from trainplan_service.core.workload import Workload

# Times that a step reads or writes something of the weights' size. Clipping takes 3 and a fused update 7; the foreach
# update runs each of its operations as a pass of its own.
OPTIMIZER_PASSES = {"adamw_foreach": 22, "adafactor": 22, "sgd_momentum": 11, "sgd": 6}
FUSED_OPTIMIZER_PASSES = 10
ACCUMULATION_PASSES = 3
BACKWARD_SHARE = 2 / 3


class Step(NamedTuple):
    """Seconds."""

    total: float
    compute: float
    communication: float  # that computing does not hide
    bubble: float  # of waiting for a pipeline to fill and drain


class Speed:
    """One workload on one kind of GPU, with rows of `length` tokens."""

    def __init__(
        self, workload: Workload, work: tuple[Work, Work], length: float, gpu: Gpu, k: Constants = FITTED
    ) -> None:
        self.workload, self.work, self.length, self.gpu, self.k = workload, work, length, gpu, k
        self.rates = rates_of(gpu, workload, k)
        size = HALF if workload.job.precision == "bf16" and workload.job.method == "full" else FULL
        self._weight_pass = size * workload.totals.trained / self.rates.bytes_per_second
        # A search asks these the same things many times.
        self.compute = cache(partial(compute_seconds, workload, work, self.rates, k, length))
        self.least_micro_seconds, self._lone = cache(self._least_micro_seconds), cache(self._lone_replica)

    def _least_micro_seconds(self, split: Split, policy: CheckpointPolicy | None, batch: int) -> float:
        """A micro batch on a lone replica in one node, which no placement beats."""
        lone, moved = self._lone(split, policy)
        _, busy, waiting = self._micro_batch(lone, moved, batch)
        return busy + waiting

    def _lone_replica(self, split: Split, policy: CheckpointPolicy | None) -> tuple[Placement, Transfers]:
        gpus = split[0] * split[1] * split[2]
        lone = Placement(gpus, gpus, *split, checkpointing=policy)
        return lone, self.transfers(lone, inf)._replace(hidden_per_token=0)

    def transfers(self, placement: Placement, network_gbps: float) -> Transfers:
        return transfers(self.workload, self.work, placement, self.gpu, network_gbps, self.k)

    def step(self, p: Placement, moved: Transfers, batch: int, accumulation: int) -> Step:
        computing, busy, waiting = self._micro_batch(p, moved, batch)
        passes = OPTIMIZER_PASSES.get(self.workload.job.optimizer, FUSED_OPTIMIZER_PASSES) / p.shards
        passes += (accumulation - 1) * ACCUMULATION_PASSES / (1 if p.sharding in ("ddp", "zero1") else p.shards)
        updating = passes * self._weight_pass / (p.tensor * p.pipeline)
        at_end = moved.blocking_per_step + self._exposed(moved.in_last_backward, BACKWARD_SHARE * busy)
        bubble = (p.pipeline - 1) * (busy + waiting)
        total = accumulation * (busy + waiting) + bubble + at_end + updating
        return Step(total, accumulation * computing + updating, accumulation * waiting + at_end, bubble)

    def _micro_batch(self, p: Placement, moved: Transfers, batch: int) -> tuple[float, float, float]:
        """Seconds that the average stage computes, that the slowest is busy, and that it then waits for transfers."""
        stages = p.pipeline
        layers, rest, host = self.compute(batch / p.context, p.tensor, p.checkpointing)
        tokens = batch * self.workload.rows * self.length
        computing = (layers + rest) / stages
        slowest = computing
        if stages > 1:  # neither a layer nor the head can be cut
            count = self.workload.totals.layers
            slowest = max(computing, rest, layers / count * -(-count // stages))
        host = host / stages + moved.launching
        busy = (slowest**8 + host**8) ** (1 / 8)  # the slower of the two, and a little more where they are close
        hidden = moved.hidden_per_batch + tokens * moved.hidden_per_token
        blocking = moved.blocking_per_batch + tokens * moved.blocking_per_token
        return computing, busy, self._exposed(hidden, busy) + blocking

    def _exposed(self, communicating: float, computing: float) -> float:
        return max(communicating - computing, 0) + self.k.overlap_loss * min(communicating, computing)
