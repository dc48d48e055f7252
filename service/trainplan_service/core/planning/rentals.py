"""What the search chooses among: a rental, and a way to train on it."""

from typing import NamedTuple

from trainplan_service.core.hardware import Placement, Split
from trainplan_service.core.planning.space import Offer


class Spend(NamedTuple):
    """These sort with every priced one first."""

    unpriced: bool
    amount: float  # dollars, or GPU hours where there is no price


class Rental(NamedTuple):
    """An offer, and a number of its GPUs."""

    offer: Offer
    nodes: int
    gpus: int
    splits: list[Split]  # that leave a suitable number of data-parallel ranks

    @property
    def per_node(self) -> int:
        return self.gpus // self.nodes

    def spend(self, hours: float) -> Spend:
        """Whole nodes are paid for."""
        price = self.offer.instance.usd_per_hour
        if price is None:
            return Spend(unpriced=True, amount=hours * self.gpus)
        return Spend(unpriced=False, amount=hours * self.nodes * price)


class Option(NamedTuple):
    """A way to make up the batch, with the steps that the trainer then takes."""

    micro: int
    accumulation: int
    steps: int


class Candidate(NamedTuple):
    rental: Rental
    placement: Placement
    option: Option
    hours: float
