"""Finds the fastest layout for each rental (an offer and a number of GPUs), and skips what bounds rule out.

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
from trainplan_service.core.memory.footprint import Footprint, footprint, least_state_bytes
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


class Rental(NamedTuple):
    offer: Offer
    nodes: int
    gpus: int
    splits: list[Split]

    def spend(self, hours: float) -> tuple[bool, float]:
        """Dollars; or, after every priced rental, GPU hours."""
        price = self.offer.instance.usd_per_hour
        return (True, hours * self.gpus) if price is None else (False, hours * self.nodes * price)


class Option(NamedTuple):
    """A way to split the batch."""

    micro: int
    accumulation: int
    steps: int


class Choices(NamedTuple):
    options: list[Option]  # largest micro batch first
    fewest_steps: int


class Candidate(NamedTuple):
    rental: Rental
    placement: Placement
    option: Option
    hours: float


@dataclass
class Search:
    request: PlanRunRequest
    workload: Workload
    dataset: Dataset
    space: Space
    observed: Sequence[Observed]
    target: int
    exact: bool
    check_interrupt: Callable[[], None]
    refusal: RefusalError | None = None  # the last that the trainer gave for some batch

    def __post_init__(self) -> None:
        shorter = self.dataset.row_tokens if self.workload.job.sequence_length else None
        self.length = float(shorter or self.workload.positions)
        self.work = work_of(self.workload, self.length)
        self.most_factor = largest_factor(self.observed)
        self._speeds: dict[str | None, Speed] = {}
        self._choices: dict[int, Choices | None] = {}
        self._footprints: dict[tuple[Placement, int], Footprint] = {}

    def rentals(self, offers: Sequence[Offer], most_gpus: int) -> Iterator[Rental]:
        for offer in offers:
            self.check_interrupt()
            for gpus, splits in self.space.gpu_counts(offer.instance, self.target, most_gpus, self.exact).items():
                if nodes := self.space.nodes_for(offer.instance, gpus):
                    yield Rental(offer, nodes, gpus, splits)

    def hours(self, training_seconds: float) -> float:
        return self.request.setup_hours + training_seconds / SECONDS_PER_HOUR / self.request.utilization

    def least_hours(self, rental: Rental) -> float:
        """Every GPU computes all the time, on the largest micro batch that any split gives."""
        self.check_interrupt()
        speed, policy, least = self.speed(rental.offer), self.space.policies[0], inf
        for tensor, pipeline, context in rental.splits:
            if choices := self.choices(rental.gpus // (tensor * pipeline * context)):
                micro, accumulation, _ = choices.options[0]
                layers, rest, host = speed.compute(micro / context, tensor, policy)
                seconds = max(layers + rest, host) / pipeline
                least = min(least, choices.fewest_steps * accumulation * seconds)
        return self.hours(least / self.most_factor)

    def fastest(self, rental: Rental, within: float = inf) -> Candidate | None:
        """The fastest layout that fits, if it takes less than `within` hours. Of equals, the simplest."""
        instance, gpu, _ = rental.offer
        speed, network = self.speed(rental.offer), self.network_gbps(rental)
        best, limit = None, (within - self.request.setup_hours) * SECONDS_PER_HOUR * self.request.utilization
        for bound, split, policy, choices in self._hopeful(rental, limit):
            if bound >= limit:
                break
            self.check_interrupt()
            may_offload = instance.host_memory_bytes is not None
            for placement in self.space.placements(
                rental.gpus, rental.gpus // rental.nodes, split, policy, may_offload
            ):
                if least_state_bytes(self.workload, placement) > rental.offer.usable:
                    continue
                moved = speed.transfers(placement, network)
                for option in choices.options:
                    step = speed.step(placement, moved, option.micro, option.accumulation)
                    if choices.fewest_steps * (step.total - step.bubble) / self.most_factor >= limit:
                        break  # a smaller micro batch only shortens the pipeline's bubble
                    seconds = option.steps * step.total
                    if self.observed:
                        seconds /= correction(self.observed, Setting(gpu, placement, option.micro))[0]
                    if seconds < limit and self._fits(rental.offer, placement, option):
                        best, limit = Candidate(rental, placement, option, self.hours(seconds)), seconds
        return best

    def _hopeful(self, rental: Rental, limit: float) -> list[tuple[float, Split, CheckpointPolicy | None, Choices]]:
        """Splits and checkpointing policies whose least seconds are under the limit, least first."""
        speed, found = self.speed(rental.offer), []
        for split in rental.splits:
            if choices := self.choices(rental.gpus // (split[0] * split[1] * split[2])):
                largest, smallest = choices.options[0], choices.options[-1]
                for policy in self.space.policies:
                    seconds = largest.accumulation * speed.least_micro_seconds(split, policy, largest.micro)
                    if split[1] > 1:
                        seconds += (split[1] - 1) * speed.least_micro_seconds(split, policy, smallest.micro)
                    if (bound := choices.fewest_steps * seconds / self.most_factor) >= limit:
                        break  # the later policies recompute more
                    found.append((bound, split, policy, choices))
        return sorted(found, key=lambda each: each[0])

    def _fits(self, offer: Offer, placement: Placement, option: Option) -> bool:
        memory, host = self.footprint(placement, option.accumulation), offer.instance.host_memory_bytes or inf
        return (
            memory.required(memory.peak(option.micro)) <= offer.usable
            and memory.host(option.micro) <= HOST_MEMORY_SHARE * host
        )

    def network_gbps(self, rental: Rental) -> float:
        instance, gpu, _ = rental.offer
        known: float | None = self.space.fixed.get("network_gbps") or instance.network_gbps
        return known or default_network_gbps(gpu, rental.gpus // rental.nodes)

    def speed(self, offer: Offer) -> Speed:
        if offer.gpu.name not in self._speeds:
            self._speeds[offer.gpu.name] = Speed(self.workload, self.work, self.length, offer.gpu)
        return self._speeds[offer.gpu.name]

    def choices(self, ranks: int) -> Choices | None:
        """The options on which the trainer takes some step."""
        if ranks not in self._choices:
            found = []
            for micro, accumulation in self.space.batches(self.target, ranks, self.exact):
                try:
                    if steps := self.dataset.steps(Batch(micro, accumulation, ranks)).executed:
                        found.append(Option(micro, accumulation, steps))
                except RefusalError as refusal:
                    self.refusal = refusal
            self._choices[ranks] = Choices(found, min(each.steps for each in found)) if found else None
        return self._choices[ranks]

    def footprint(self, placement: Placement, accumulation: int) -> Footprint:
        key = placement, min(accumulation, max(placement.pipeline, 2))
        if key not in self._footprints:
            self._footprints[key] = footprint(self.workload, *key, self.space.fixed.get("per_device_eval_batch_size"))
        return self._footprints[key]
