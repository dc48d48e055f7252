"""Finds the fastest layout for each rental, and skips what bounds rule out.

A rental's price an hour is fixed, so its fastest layout is also its cheapest. Every bound is a true lower bound: a step
takes at least as long as its computing alone, and at least as long as it would on a lone replica.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from trainplan_service.core.batch.steps import Batch
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.hardware import Placement, Split
from trainplan_service.core.memory.footprint import Footprint, accumulation_that_matters, footprint, least_state_bytes
from trainplan_service.core.planning.rentals import Candidate, Option, Rental
from trainplan_service.core.planning.sizing import SECONDS_PER_HOUR
from trainplan_service.core.planning.space import Offer, Space
from trainplan_service.core.schema.job import CheckpointPolicy
from trainplan_service.core.schema.plan import PlanRunRequest
from trainplan_service.core.throughput.calibration import Observed, Setting, correction, largest_factor
from trainplan_service.core.throughput.communication import default_network_gbps
from trainplan_service.core.throughput.step import Speed
from trainplan_service.core.throughput.work import work_of
from trainplan_service.core.trainers.schedule import Dataset
from trainplan_service.core.workload import Workload

HOST_MEMORY_SHARE = 0.9  # that offload may fill; the rest is for the system and the data loaders


class Options(NamedTuple):
    """For one number of data-parallel ranks."""

    largest_first: list[Option]  # by micro batch
    fewest_steps: int


class Prospect(NamedTuple):
    """A split and a checkpointing policy, with the least seconds that any layout with them can train for."""

    least_seconds: float
    split: Split
    policy: CheckpointPolicy | None
    options: Options


@dataclass
class Search:
    request: PlanRunRequest
    workload: Workload
    dataset: Dataset
    space: Space
    observed: Sequence[Observed]
    target: int  # examples in a step
    exact: bool  # The batch must be the target, and not above it.
    check_interrupt: Callable[[], None]
    refusal: RefusalError | None = None  # the last that the trainer gave for some batch

    def __post_init__(self) -> None:
        # Time goes by the mean length of a row, where that is known. Memory goes by the longest.
        mean_tokens = self.dataset.row_tokens if self.workload.job.sequence_length else None
        self.length = float(mean_tokens or self.workload.positions)
        self._most_speedup = largest_factor(self.observed)
        self._speeds: dict[str | None, Speed] = {}
        self._options: dict[int, Options | None] = {}
        self._footprints: dict[tuple[Workload, Placement, int], Footprint] = {}

    def rentals(self, offers: Sequence[Offer], most_gpus: int) -> Iterator[Rental]:
        for offer in offers:
            self.check_interrupt()
            for gpus, splits in self.space.gpu_counts(offer.instance, self.target, most_gpus, self.exact).items():
                if nodes := self.space.nodes_for(offer.instance, gpus):
                    yield Rental(offer, nodes, gpus, splits)

    def hours(self, training_seconds: float) -> float:
        return self.request.setup_hours + training_seconds / SECONDS_PER_HOUR / self.request.utilization

    def _training_seconds(self, hours: float) -> float:
        return (hours - self.request.setup_hours) * SECONDS_PER_HOUR * self.request.utilization

    def least_hours(self, rental: Rental) -> float:
        """As if every GPU computed all the time, on the largest micro batch that any split gives."""
        self.check_interrupt()
        speed = self.speed(rental.offer)
        least_recomputing = self.space.policies[0]
        least = inf
        for split in rental.splits:
            if options := self.options(rental.gpus // split.gpus):
                largest = options.largest_first[0]
                compute = speed.compute(largest.micro / split.context, split.tensor, least_recomputing)
                micro_seconds = max(compute.layers + compute.rest, compute.host) / split.pipeline
                least = min(least, options.fewest_steps * largest.accumulation * micro_seconds)
        return self.hours(least / self._most_speedup)

    def fastest(self, rental: Rental, within_hours: float = inf) -> Candidate | None:
        """The fastest layout that fits, if it takes less than `within_hours`. Of equals, the simplest."""
        best = None
        limit = self._training_seconds(within_hours)
        may_offload = rental.offer.instance.host_memory_bytes is not None
        for least_seconds, split, policy, options in self._prospects(rental, limit):
            if least_seconds >= limit:
                break
            self.check_interrupt()
            for placement in self.space.placements(rental.gpus, rental.per_node, split, policy, may_offload):
                if found := self._fastest_option(rental, placement, options, limit):
                    option, limit = found
                    best = Candidate(rental, placement, option, self.hours(limit))
        return best

    def _prospects(self, rental: Rental, limit: float) -> list[Prospect]:
        """Those whose least seconds are under the limit, least first."""
        speed = self.speed(rental.offer)
        found = []
        for split in rental.splits:
            options = self.options(rental.gpus // split.gpus)
            if options is None:
                continue
            largest, smallest = options.largest_first[0], options.largest_first[-1]
            for policy in self.space.policies:
                step_seconds = largest.accumulation * speed.least_micro_seconds(split, policy, largest.micro)
                if split.pipeline > 1:  # The smallest micro batch has the shortest bubble.
                    step_seconds += (split.pipeline - 1) * speed.least_micro_seconds(split, policy, smallest.micro)
                least_seconds = options.fewest_steps * step_seconds / self._most_speedup
                if least_seconds >= limit:
                    break  # The later policies recompute more.
                found.append(Prospect(least_seconds, split, policy, options))
        return sorted(found, key=lambda prospect: prospect.least_seconds)

    def _fastest_option(
        self, rental: Rental, placement: Placement, options: Options, limit: float
    ) -> tuple[Option, float] | None:
        """With its seconds of training, if one fits and takes less than the limit."""
        offer = rental.offer
        if least_state_bytes(self.workload, placement) > offer.usable:
            return None
        speed = self.speed(offer)
        moved = speed.transfers(placement, self.network_gbps(rental))
        best = None
        largest_micro = inf  # that may still fit
        for option in options.largest_first:
            if option.micro > largest_micro:
                continue
            step = speed.step(placement, moved, option.micro, option.accumulation)
            if options.fewest_steps * (step.total - step.bubble) / self._most_speedup >= limit:
                break  # A smaller micro batch only shortens the pipeline's bubble.
            seconds = option.steps * step.total
            if seconds / self._most_speedup >= limit:
                continue
            memory = self.footprint(offer, placement, option.accumulation)
            if not _fits(memory, offer, option.micro):
                largest_micro = memory.largest_batch(offer.usable)  # Later options accumulate more, and need no less.
                continue
            if self.observed:
                seconds /= correction(self.observed, Setting(offer.gpu, placement, option.micro)).factor
            if seconds < limit:
                best, limit = (option, seconds), seconds
        return best

    def network_gbps(self, rental: Rental) -> float:
        known: float | None = self.space.fixed.get("network_gbps") or rental.offer.instance.network_gbps
        return known or default_network_gbps(rental.offer.gpu, rental.per_node)

    def speed(self, offer: Offer) -> Speed:
        if offer.gpu.name not in self._speeds:
            work = work_of(offer.workload, self.length)
            self._speeds[offer.gpu.name] = Speed(offer.workload, work, self.length, offer.gpu)
        return self._speeds[offer.gpu.name]

    def options(self, ranks: int) -> Options | None:
        """Those on which the trainer takes some step, if there are any."""
        if ranks not in self._options:
            found = []
            for micro, accumulation in self.space.batches(self.target, ranks, self.exact):
                try:
                    steps = self.dataset.steps(Batch(micro, accumulation, ranks)).executed
                except RefusalError as refusal:
                    self.refusal = refusal
                    continue
                if steps:
                    found.append(Option(micro, accumulation, steps))
            self._options[ranks] = Options(found, min(each.steps for each in found)) if found else None
        return self._options[ranks]

    def footprint(self, offer: Offer, placement: Placement, accumulation: int) -> Footprint:
        key = (offer.workload, placement, accumulation_that_matters(accumulation, placement))
        if key not in self._footprints:
            eval_batch = self.space.fixed.get("per_device_eval_batch_size")
            self._footprints[key] = footprint(offer.workload, placement, accumulation, eval_batch)
        return self._footprints[key]


def _fits(memory: Footprint, offer: Offer, micro: int) -> bool:
    if memory.required(batch=micro) > offer.usable:
        return False
    return memory.host(micro) <= HOST_MEMORY_SHARE * (offer.instance.host_memory_bytes or inf)
