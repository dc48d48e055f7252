"""When no exact batch fits: the rentals, in the order of how far their batch misses the target."""

from collections.abc import Iterator, Sequence

from trainplan_service.core.hardware import Split
from trainplan_service.core.planning.rentals import Rental
from trainplan_service.core.planning.search import Search

# Misses that differ by less than this share of the target count as equal, and the objective chooses among them.
NEGLIGIBLE_SHARE = 0.01


def by_miss(search: Search, rentals: Sequence[Rental]) -> Iterator[list[Rental]]:
    """Groups of rentals, the least miss first. Each has only the splits whose batch belongs to its group."""
    by_size: dict[int, list[tuple[Rental, Split]]] = {}
    for rental in rentals:
        search.check_interrupt()
        for split in rental.splits:
            if options := search.options(rental.gpus // split.gpus):
                by_size.setdefault(abs(options.examples - search.target), []).append((rental, split))

    misses = sorted(by_size)
    while misses:
        equal = [miss for miss in misses if miss - misses[0] < NEGLIGIBLE_SHARE * search.target]
        misses = misses[len(equal) :]
        group: dict[int, Rental] = {}
        for miss in equal:
            for rental, split in by_size[miss]:
                group.setdefault(id(rental), rental._replace(splits=[])).splits.append(split)
        yield list(group.values())
