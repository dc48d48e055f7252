"""The best plan for an objective, and the plans that no other beats on both cost and time."""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

from trainplan_service.core.planning.rentals import Candidate, Rental
from trainplan_service.core.planning.search import Search
from trainplan_service.core.schema.plan import Objective

MOST_ALTERNATIVES = 8
MANY_RENTALS = 256
LEAST_SPEEDUP = 1.05  # for an alternative to be worth a row
ROUNDING = 1 + 1e-9  # so that a plan exactly at a limit is found


class Limits(NamedTuple):
    deadline_hours: float | None = None
    budget_usd: float | None = None

    def most_hours(self, rental: Rental) -> float:
        return min(self.deadline_hours or inf, self._affordable_hours(rental))

    def _affordable_hours(self, rental: Rental) -> float:
        price = rental.offer.instance.usd_per_hour
        if self.budget_usd is None or price == 0:
            return inf
        if price is None:  # A budget cannot be held to without a price.
            return 0
        return self.budget_usd / (price * rental.nodes)

    def allow(self, candidate: Candidate) -> bool:
        if self.deadline_hours is not None and candidate.hours > self.deadline_hours:
            return False
        return self.budget_usd is None or candidate.rental.spend(candidate.hours).amount <= self.budget_usd


class Explored(NamedTuple):
    best: Candidate | None
    frontier: list[Candidate]  # cheapest first


def rank(objective: Objective, rental: Rental, hours: float) -> tuple[Any, ...]:
    """Less is better, and it never falls as hours grow. Ties go to fewer GPUs, then to the name."""
    spend = rental.spend(hours)
    tie_break = (rental.gpus, rental.nodes, rental.offer.instance.name)
    if objective == "fastest":
        return hours, spend, tie_break
    if objective == "fewest_gpus":
        return rental.gpus, spend, hours, tie_break
    return spend, hours, tie_break


def explore(search: Search, rentals: Sequence[Rental], objective: Objective, limits: Limits) -> Explored:
    """Rentals are tried in the order of their bounds, best first.

    Each is given only the hours in which it could still be the best, or be on the frontier. The best is always exact.
    """
    bounded = [(search.least_hours(rental), rental) for rental in rentals]
    bounded.sort(key=lambda pair: rank(objective, rental=pair[1], hours=pair[0]))
    sought_for_frontier = {id(rental) for rental in _sampled(rentals)}
    best: Candidate | None = None
    frontier: list[Candidate] = []
    for least_hours, rental in bounded:
        within = _hours_to_be_best(objective, best, rental) if best else inf
        if id(rental) in sought_for_frontier:
            within = max(within, _hours_to_be_on_frontier(frontier, rental))
        within = min(within, limits.most_hours(rental))
        if least_hours > within or least_hours == inf:
            continue
        found = search.fastest(rental, within * ROUNDING)
        if found is None or not limits.allow(found):
            continue
        if best is None or rank(objective, rental, found.hours) < rank(objective, best.rental, best.hours):
            best = found
        frontier = _undominated([*frontier, found])
    return Explored(best, frontier)


def _sampled(rentals: Sequence[Rental]) -> Sequence[Rental]:
    """Among very many rentals, only each offer's largest in every doubling of GPUs is tried for the frontier."""
    if len(rentals) <= MANY_RENTALS:
        return rentals
    largest = {}
    for rental in sorted(rentals, key=lambda each: each.gpus):
        doubling = (rental.gpus - 1).bit_length()
        largest[id(rental.offer), doubling] = rental
    return list(largest.values())


def _hours_to_be_best(objective: Objective, best: Candidate, rental: Rental) -> float:
    if objective == "fastest":
        return best.hours
    if objective == "fewest_gpus" and rental.gpus != best.rental.gpus:
        return inf if rental.gpus < best.rental.gpus else 0
    return _hours_as_dear(best, rental)


def _hours_to_be_on_frontier(frontier: list[Candidate], rental: Rental) -> float:
    """It must be faster or cheaper than each that is there."""
    return min((max(other.hours, _hours_as_dear(other, rental)) for other in frontier), default=inf)


def _hours_as_dear(other: Candidate, rental: Rental) -> float:
    """Past these hours, the rental costs more than the other."""
    spent = other.rental.spend(other.hours)
    hourly = rental.spend(hours=1)
    if hourly.unpriced != spent.unpriced:
        return 0 if hourly.unpriced else inf
    return spent.amount / hourly.amount if hourly.amount else inf


def _undominated(candidates: list[Candidate]) -> list[Candidate]:
    kept: list[Candidate] = []
    for each in sorted(candidates, key=lambda each: rank("cheapest", each.rental, each.hours)):
        if not kept or each.hours < kept[-1].hours:
            kept.append(each)
    return kept


def thinned(frontier: list[Candidate]) -> list[Candidate]:
    """Both ends, less the points that save the least time over their cheaper neighbour."""
    kept = list(frontier)
    while len(kept) > 2:
        speedup, index = min((kept[index - 1].hours / kept[index].hours, index) for index in range(1, len(kept) - 1))
        if len(kept) <= MOST_ALTERNATIVES and speedup >= LEAST_SPEEDUP:
            break
        del kept[index]
    return kept
