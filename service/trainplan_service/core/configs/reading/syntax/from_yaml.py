"""YAML, by PyYAML's safe loader, once the document is known to be of a modest size."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import Any, NamedTuple

import yaml

from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.reading.syntax.faults import (
    MOST_DEPTH,
    MOST_VALUES,
    malformed,
    repeated_keys,
    too_large,
)

LONGEST_NUMBER = 100  # characters; reading a longer one takes quadratic time
CHARACTERS_PER_VALUE = 100  # a long text counts as several values each time that an alias repeats it
MERGE_KEY = "<<"
PASTING_FAULTS = {"^ *\t": "a tab in its indent", "^```": "a Markdown fence", ":\u00a0": "a no-break space"}
SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def parse_yaml(text: str, field: str, check_interrupt: Callable[[], None]) -> Source:
    try:
        duplicates = _survey(text, field, check_interrupt)
        return Source(_Loader(text, check_interrupt).get_single_data(), duplicates)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        problem = str(error.problem)
        if error.context and error.context_mark:
            problem += f" ({error.context}, line {error.context_mark.line + 1})"
        raise malformed(field, "YAML", line, problem + _likely_cause(text)) from None
    except (yaml.YAMLError, UnicodeError):
        control = yaml.reader.Reader.NON_PRINTABLE.search(text)
        raise malformed(field, "YAML", _line_of(control) if control else None, "a control character") from None


def _likely_cause(text: str) -> str:
    for pattern, cause in PASTING_FAULTS.items():
        if found := re.search(pattern, text, re.MULTILINE):
            return f"; line {_line_of(found)} has {cause}"
    return ""


def _line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


class _Loader(SafeLoader):  # type: ignore[misc]
    def __init__(self, text: str, check_interrupt: Callable[[], None]) -> None:
        super().__init__(text)
        self._check_interrupt = check_interrupt

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """Keeps dates and overlong numbers as text, and gives a line to the bare errors of values like `!!int x`."""
        self._check_interrupt()
        is_long_number = node.tag.endswith((":int", ":float")) and len(node.value) > LONGEST_NUMBER
        if is_long_number or node.tag.endswith(":timestamp"):
            return self.construct_scalar(node)
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, OverflowError):
            problem = "the value does not suit its type"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None


class _Size(NamedTuple):
    """Of a node, with its aliases expanded."""

    values: int
    depth: int = 0


@dataclass
class _OpenCollection:
    """A mapping or a list whose end has not been read yet."""

    start: yaml.CollectionStartEvent
    values_before: int
    children: list[str | None] = dataclass_field(default_factory=list)  # each one's text, if it is a scalar
    deepest_child: int = 0

    def add(self, text: str | None, depth: int) -> None:
        self.children.append(text)
        self.deepest_child = max(self.deepest_child, depth)

    def duplicates(self) -> list[str]:
        if not isinstance(self.start, yaml.MappingStartEvent):
            return []
        keys = self.children[::2]  # keys and values alternate
        return repeated_keys(key for key in keys if key not in (None, MERGE_KEY))


def _survey(text: str, field: str, check_interrupt: Callable[[], None]) -> list[str]:
    """Measures the document from its events, before anything is built. Returns the keys that a mapping repeats."""
    values = 0
    duplicates: list[str] = []
    anchors: dict[str | None, _Size] = {}
    open_collections: list[_OpenCollection] = []
    for event in yaml.parse(text, SafeLoader):
        check_interrupt()
        depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = _Size(MOST_VALUES)  # until it ends, as an alias inside it would expand for ever
            open_collections.append(_OpenCollection(event, values_before=values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = open_collections.pop()
            depth = ended.deepest_child + 1
            anchors[ended.start.anchor] = _Size(values - ended.values_before, depth)
            duplicates += ended.duplicates()
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, _Size(1))
            values += size.values
            depth = size.depth
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = _Size(1 + len(event.value) // CHARACTERS_PER_VALUE)
            values += 1
        elif isinstance(event, yaml.DocumentEndEvent):
            break  # the loader refuses a second document
        else:
            continue
        if values > MOST_VALUES or len(open_collections) + depth > MOST_DEPTH:
            raise too_large(field)
        if open_collections and not isinstance(event, yaml.CollectionStartEvent):
            open_collections[-1].add(event.value if isinstance(event, yaml.ScalarEvent) else None, depth)
    return duplicates
