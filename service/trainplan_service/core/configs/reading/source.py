"""A parsed file, read key by key. It remembers which keys were read, so that none is lost silently."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from trainplan_service.core.errors import LONGEST_ECHO, RefusalError, quoted
from trainplan_service.core.limits import EXACT_MAX

T = TypeVar("T")

TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
MOST_REFERENCES = 16  # in one chain of ${...}
DOT_FOR_THOUSANDS = r"\d+\.\d{3}"  # "2.000" may mean two, or two thousand
REFERENCE = r"\$\{([\w.]+)\}"


@dataclass(frozen=True)
class Computed:
    """A value that a script works out as it runs."""

    code: str

    def __repr__(self) -> str:
        return self.code


@dataclass
class Source:
    """Keys are dotted paths. Each getter returns None for a key that is absent, null or blank."""

    tree: dict[Any, Any]
    duplicates: list[str] = field(default_factory=list)
    is_python: bool = False
    # What a command's own words say that it trains, such as "dpo" for `trl dpo` or dpo_vlm.py. A file does not say.
    objective: str | None = None
    label: str = ""  # goes before a key's name in answers; it tells an attachment's keys from the main file's
    unset: tuple[str, ...] = ("",)  # texts that stand for no value
    has_references: bool = False  # OmegaConf's ${other.key}
    read: set[tuple[str, ...]] = field(default_factory=set)
    opened: set[tuple[str, ...]] = field(default_factory=set)  # mappings whose keys are accounted for one by one

    def peek(self, key: str) -> Any:
        """The value, without counting the key as read."""
        value: Any = self.tree
        parts = key.split(".")
        for depth, part in enumerate(parts):
            if not isinstance(value, dict):
                raise self.invalid(".".join(parts[:depth]), value, "a mapping of keys")
            value = value.get(part)
            if value is None or (isinstance(value, str) and value.strip() in self.unset):
                return None
        return value

    def raw(self, key: str) -> Any:
        """The value, with any ${reference} followed. The key, and each that it refers to, then counts as read."""
        value = self.peek(key)
        target = key
        for _ in range(MOST_REFERENCES):
            parts = tuple(target.split("."))
            self.opened.update(parts[:depth] for depth in range(1, len(parts)))
            if value is not None:
                self.read.add(parts)
            if isinstance(value, Computed):
                raise self.invalid(key, value, "a literal, since the file is never run")
            if not (self.has_references and isinstance(value, str) and "${" in value):
                return value
            reference = re.fullmatch(REFERENCE, value)
            if not reference or reference[1].split(".")[0] not in self.tree:
                raise self.invalid(key, value, "a value, or a ${reference} to another key of the file")
            target = reference[1]
            value = self.peek(target)
        raise self.invalid(key, self.peek(key), "a reference that ends in a value")

    def mark_read(self, key: str) -> None:
        """For a key whose value does not matter, and need not be a literal."""
        parts = tuple(key.split("."))
        self.opened.update(parts[:depth] for depth in range(1, len(parts)))
        self.opened.discard(parts)
        self.read.add(parts)

    def first(self, *keys: str) -> str:
        """Of a setting's spellings, the first that the file uses; the others count as read."""
        used = [key for key in keys if self.raw(key) is not None]
        return used[0] if used else keys[0]

    def number(self, key: str) -> float | None:
        value = self.raw(key)
        if value is None:
            return None
        try:
            number = float(value)  # YAML 1.1 reads 2e-4 as text
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if isinstance(value, bool) or not abs(number) <= EXACT_MAX:
            raise self.invalid(key, value, "a number" if math.isnan(number) else f"a number up to {EXACT_MAX:,}")
        return number

    def count(self, key: str, least: int | None = None) -> int | None:
        number, value = self.number(key), self.raw(key)
        if number is None:
            return None
        is_ambiguous = isinstance(value, str) and re.fullmatch(DOT_FOR_THOUSANDS, value.strip())
        if is_ambiguous or not number.is_integer():
            raise self.invalid(key, value, "a whole number")
        if least is not None and number < least:
            raise self.invalid(key, value, f"{least} or more")
        return int(number)

    def flag(self, key: str) -> bool | None:
        return self.choice(key, TRUTHS, "true or false")

    def flag_if_literal(self, key: str) -> bool | None:
        """For a key that matters too little to refuse a script over. A value that it works out counts as unset."""
        if isinstance(self.peek(key), Computed):
            self.mark_read(key)
            return None
        return self.flag(key)

    def choice(self, key: str, options: Mapping[str, T], wanted: str = "") -> T | None:
        """Options are in lower case; a file's true and false match "true" and "false"."""
        value = self.raw(key)
        if value is None:
            return None
        name = str(value).strip().lower() if isinstance(value, str | int) else None
        if name is None or name not in options:
            raise self.invalid(key, value, wanted or f"one of {', '.join(options)}")
        return options[name]

    def text(self, key: str) -> str | None:
        value = self.raw(key)
        if value is not None and not isinstance(value, str):
            raise self.invalid(key, value, "text")
        return value and value.strip()

    def names(self, key: str) -> list[str]:
        """A list of texts, or one text."""
        value = self.raw(key)
        items = value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, str | None) for item in items):
            raise self.invalid(key, value, "a list of names")
        return [item.strip() for item in items if item and item.strip()]

    def leftovers(self) -> Iterator[tuple[str, Any]]:
        """The keys that were not read, with their values."""

        def walk(tree: dict[Any, Any], above: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
            for key, value in tree.items():
                path = (*above, str(key))
                if path in self.opened and isinstance(value, dict):
                    yield from walk(value, path)
                elif path not in self.read:
                    yield ".".join(map(shown, path)), value

        return walk(self.tree, ())

    def invalid(self, key: str, value: object, wanted: str) -> RefusalError:
        return RefusalError("INVALID_VALUE", self.label + shown(key), f"is {quoted(value)}, but must be {wanted}")

    def would_fail(self, key: str, problem: str) -> RefusalError:
        return RefusalError("TRAINER_WOULD_FAIL", self.label + key, problem)

    def refuse_duplicates(self, reader: str) -> None:
        if self.duplicates:
            raise self.would_fail(self.duplicates[0], f"appears twice, which {reader} refuses; keep one")


def shown(key: object) -> str:
    """A file's key for an answer: short, and on one line."""
    text = str(key)
    return text if text.isprintable() and 0 < len(text) <= LONGEST_ECHO else quoted(text)
