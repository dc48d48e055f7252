"""A trainer's releases, and what changes from one to the next."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from trainplan_service.core.errors import RefusalError, quoted

T = TypeVar("T")

Release = tuple[int, int]  # the major and minor numbers
OLDEST: Release = (0, 0)
NEWEST: Release = (10**6, 0)


@lru_cache(maxsize=64)
def parse_release(version: str | None) -> Release:
    """No version means the newest release."""
    if not version:
        return NEWEST
    if match := re.fullmatch(r"v?([0-9]{1,4})\.([0-9]{1,4})([.a-z+-][.a-z0-9+-]{0,32})?", version.strip().lower()):
        return int(match[1]), int(match[2])
    raise RefusalError("INVALID_VALUE", "run.trainer_version", f'is {quoted(version)}; give a release such as "4.51.3"')


def at_release(changes: Mapping[Release, T], release: Release) -> T:
    """Look up a default or a habit in a table of the releases that changed it. The table starts with OLDEST."""
    return next(changes[since] for since in reversed(list(changes)) if since <= release)
