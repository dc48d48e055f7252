"""The limits and the refusals that the three languages share."""

from collections import Counter
from collections.abc import Iterable

from trainplan_service.core.configs.reading.source import shown
from trainplan_service.core.errors import RefusalError

MOST_VALUES = 20_000  # with every alias expanded
MOST_DEPTH = 32
LONGEST_PROBLEM = 200  # characters of a parser's message, which may quote the file


def malformed(field: str, language: str, line: int | None, problem: object) -> RefusalError:
    where = f" at line {line}" if line else ""
    brief = "".join(filter(str.isprintable, str(problem)[:LONGEST_PROBLEM]))
    return RefusalError("MALFORMED", field, f"is not valid {language}{where}: {brief}")


def too_large(field: str) -> RefusalError:
    problem = f"expands to more than {MOST_VALUES:,} values, or nests more than {MOST_DEPTH} deep"
    return RefusalError("LIMIT_EXCEEDED", field, problem)


def refuse_many_values(text: str, field: str) -> None:
    """A rough count, for the parsers that cannot be stopped part way."""
    if sum(map(text.count, ",[{\n")) > 2 * MOST_VALUES:
        raise too_large(field)


def repeated_keys(keys: Iterable[object]) -> list[str]:
    return [shown(key) for key, count in Counter(keys).items() if count > 1]
