"""CI has time for only some of the traces. It sets ORACLES=sample, and takes other ones each day."""

import os
from datetime import date


def rotating(cases, count):
    """All the cases, or in CI `count` of them."""
    cases = list(cases)
    if os.environ.get("ORACLES") != "sample" or count >= len(cases):
        return cases
    first = date.today().toordinal() * count
    return [cases[(first + offset) % len(cases)] for offset in range(count)]
