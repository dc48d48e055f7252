"""Checks a request against its fields' limits. The protos declare them, and each class in schema/ has its LIMITS."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any

from trainplan_service.core.errors import RefusalError

INT32_MAX = 2**31 - 1
EXACT_MAX = 2**53 - 1  # the largest count that every JSON reader holds exactly


def check_limits(message: Any, prefix: str = "") -> None:
    """Refuse the first field that is outside its limits, at any depth. `prefix` starts the path in the refusal."""
    _check_fields(message.LIMITS, vars(message), prefix)


def check_path(kind: Any, path: str, value: Any) -> None:
    """Refuse a value that is outside the limits of one field, given by its dotted path in the message class `kind`."""
    *parents, name = path.split(".")
    for parent in parents:
        kind = kind.LIMITS[parent].kind
    if value is not None and name in kind.LIMITS:
        kind.LIMITS[name].check(value, path)


class Limit:
    """What a field's value must keep to."""

    def check(self, value: Any, path: str) -> None:
        """Raise a RefusalError that names the field by `path`, unless the value is allowed."""
        raise NotImplementedError


class Range(Limit):
    def __init__(self, minimum: float, maximum: float, *, excludes_minimum: bool = False) -> None:
        self.minimum = minimum
        self.maximum = maximum
        self.excludes_minimum = excludes_minimum

    def check(self, value: float, path: str) -> None:
        is_high_enough = value > self.minimum if self.excludes_minimum else value >= self.minimum
        if not (is_high_enough and value <= self.maximum):  # NaN fails every comparison, so it is refused too
            raise RefusalError("INVALID_VALUE", path, self._problem(value))

    def _problem(self, value: float) -> str:
        shown = f"{value:g}" if isinstance(value, float) else f"{value:,}"
        if self.excludes_minimum:
            problem = f"is {shown}, but must be above {self.minimum:,} and at most {self.maximum:,}"
        else:
            problem = f"is {shown}, but must be from {self.minimum:,} to {self.maximum:,}"
        if self.maximum == 1 and 1 < value <= 100:
            problem += f"; for {value:g}% give {value / 100:g}"
        return problem


class Text(Limit):
    def __init__(self, max_characters: int) -> None:
        self.max_characters = max_characters

    def check(self, value: str, path: str) -> None:
        if len(value) > self.max_characters:
            raise _too_long(path, value, self.max_characters, "characters")


class Items(Limit):
    """The length of a list, and a limit on each of its items."""

    def __init__(self, max_items: int, each: Limit | None = None) -> None:
        self.max_items = max_items
        self.each = each

    def check(self, value: Sequence[Any], path: str) -> None:
        if len(value) > self.max_items:
            raise _too_long(path, value, self.max_items, "items")
        if self.each:
            for index, item in enumerate(value):
                self.each.check(item, f"{path}[{index}]")


class Nested(Limit):
    """A message within its own fields' limits. It may be an instance of `kind` or a `Given`."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def check(self, value: Any, path: str) -> None:
        fields = value if isinstance(value, dict) else vars(value)
        _check_fields(self.kind.LIMITS, fields, f"{path}.")


def _check_fields(limits: Mapping[str, Limit], fields: Mapping[str, Any], prefix: str) -> None:
    for name, value in fields.items():
        if value is not None and name in limits:
            limits[name].check(value, prefix + name)


def _too_long(path: str, value: Sized, most: int, unit: str) -> RefusalError:
    return RefusalError("LIMIT_EXCEEDED", path, f"has {len(value):,} {unit}; the limit is {most:,}")
