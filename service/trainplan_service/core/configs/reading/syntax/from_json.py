"""JSON, read as Hjson as DeepSpeed reads it, so comments and trailing commas pass."""

import json
from collections.abc import Callable
from typing import Any

import hjson

from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.reading.syntax.faults import (
    MOST_DEPTH,
    malformed,
    refuse_many_values,
    repeated_keys,
    too_large,
)
from trainplan_service.core.errors import RefusalError

# At each of these marks in a value with no double quotes, the hjson library may read its line again from the start.
REREADING_MARKS = ",}]#/'"
MOST_REREAD_CHARACTERS = 5_000_000


def parse_json(text: str, field: str, check_interrupt: Callable[[], None]) -> Source:
    duplicates: list[str] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        check_interrupt()
        duplicates.extend(repeated_keys(key for key, _ in pairs))
        return dict(pairs)

    refuse_many_values(text, field)
    try:
        _refuse_slow_lines(text, field)
        tree = hjson.loads(text, object_pairs_hook=mapping)
    except hjson.HjsonDecodeError as error:
        raise malformed(field, "JSON", error.lineno, error.msg) from None
    except RecursionError:
        raise too_large(field) from None
    except (ValueError, OverflowError, IndexError):
        raise malformed(field, "JSON", None, "it ends early, or has a number that is too large") from None
    if _nests_deeper(tree, MOST_DEPTH):
        raise too_large(field)
    return Source(tree, duplicates)


def _refuse_slow_lines(text: str, field: str) -> None:
    """Strict JSON has no value that is read twice, so its lines may be of any length."""
    reread = sum(len(line) * sum(map(line.count, REREADING_MARKS)) for line in text.split("\n"))
    if reread > MOST_REREAD_CHARACTERS:
        try:
            json.loads(text, parse_int=str)
        except json.JSONDecodeError as error:
            problem = f"has lines so long that it must be strict JSON, and line {error.lineno} is not: {error.msg}"
            raise RefusalError("LIMIT_EXCEEDED", field, problem) from None


def _nests_deeper(value: Any, levels: int) -> bool:
    if levels < 0:
        return True
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and any(_nests_deeper(item, levels - 1) for item in value)
