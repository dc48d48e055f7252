"""What a file and its attachments say about a run, and where each value came from."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import PARALLEL_SIZES, Draft
from trainplan_service.core.errors import quoted
from trainplan_service.core.schema.check import UnmodeledKey
from trainplan_service.core.schema.common import Notice

Dtype = Literal["fp32", "bf16", "fp16", "auto"]  # auto: as the checkpoint was saved
Effect = Literal["adds", "saves", "either", "neither"]  # on memory; "neither" changes only steps or speed
OFF = (False, 0, "false", "False", "no", "none", "None")
COMMENT_KEY = r"(^|\.)(_*comment[\w-]*|//)$"  # JSON has no other way to hold one
ALL_LINEAR = ("all-linear",)


class Key(NamedTuple):
    """A key that holds one field as it is. Tables of these serve a format's reader and its writer."""

    path: str
    name: str
    kind: Literal["count", "number", "flag"]
    default: Any = None  # the trainer's


class Setting(NamedTuple):
    value: Any
    key: str  # as answers name it
    in_file: bool


def write_keys(draft: Draft, keys: Iterable[Key]) -> dict[str, Any]:
    values = ((key.name, draft.value(key.path)) for key in keys)
    return {name: value for name, value in values if value is not None}


def effects(**keys: str) -> dict[str, Any]:
    """A table of key -> Effect or "harmless", from lists of keys. A key that ends in * stands for a family."""
    return {key: effect for effect, names in keys.items() for key in names.split()}


@dataclass
class Reading:
    """Fields go by their paths, such as "job.lora_rank"."""

    request: dict[str, Any]
    supports_bf16: bool = True
    settings: dict[str, Setting] = field(default_factory=dict)
    # These two make up job.precision and job.autocast, once the attachments have had their say.
    weights: Setting | None = None  # the Dtype that the model is loaded in
    compute: Setting | None = None  # the Dtype of autocast; fp32 is none
    awaited: dict[str, str] = field(default_factory=dict)  # an attachment's format -> the key that names it
    inline_deepspeed: Source | None = None
    most_examples: Setting | None = None
    held_out_examples: Setting | None = None
    refused_with_zero3: str | None = None  # a key
    adapts_linear_layers_only: bool = False  # its "all" leaves out fused experts, unlike PEFT's
    steps_are_exact: bool = True
    syncs_each_batch: bool = False  # FSDP reduces gradients on every micro batch
    ignored: list[str] = field(default_factory=list)
    unmodeled: dict[str, UnmodeledKey] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)

    @property
    def split(self) -> int:
        """GPUs that share one example. The sizes are not yet checked, so one below 1 counts as 1."""
        sizes = (self.get(f"layout.{name}") or 1 for name in PARALLEL_SIZES)
        return math.prod(max(size, 1) for size in sizes)

    def get(self, path: str) -> Any:
        """The request's value, or else the file's."""
        return self.request[path] if path in self.request else self.of_file(path)

    def of_file(self, path: str) -> Any:
        return self.settings[path].value if path in self.settings else None

    def put(self, path: str, value: Any, source: Source, key: str) -> None:
        """Set a field from a key, or from its absence."""
        if value is not None:
            self.settings[path] = setting(value, source, key)

    def take(self, source: Source, keys: Iterable[Key]) -> None:
        for key in keys:
            value = getattr(source, key.kind)(key.name)
            self.put(key.path, key.default if value is None else value, source, key.name)

    def take_targets(self, source: Source, key: str, names: list[str]) -> None:
        """No names leave the choice to PEFT, which goes by the model."""
        if any(name not in ALL_LINEAR and not re.fullmatch(r"[\w.]+", name) for name in names):
            self.warn("regex_targets", f"{key} is a regular expression, which is not run; it counts as all-linear.")
            names = [*ALL_LINEAR]
        self.put("job.lora_targets", ALL_LINEAR if ALL_LINEAR[0] in names else tuple(names), source, key)

    def take_held_out(self, source: Source, key: str) -> bool:
        """A validation split: a fraction, or from 1 up a count."""
        size = source.number(key) or 0
        if size >= 1:
            self.held_out_examples = setting(int(size), source, key)
        else:
            self.put("run.validation_fraction", size, source, key)
        return size > 0

    def take_named(self, path: str, source: Source, key: str, names: Mapping[str, Any], default: Any) -> None:
        """A choice among more options than are modelled; the others count as the default, and as unmodelled."""
        name = source.text(key)
        if name is not None and name.lower() not in names:
            self.warn("unmodeled_value", f"{key} is {quoted(name)}, which is not modelled and counts as {default}.")
            self.skip(source, key, "either")
        self.put(path, names.get((name or "").lower(), default), source, key)

    def ignore(self, source: Source, key: str) -> None:
        """List a key as harmless, where that depends on other keys."""
        if source.peek(key) is not None:
            source.read.add(tuple(key.split(".")))
            self.ignored.append(source.label + key)

    def skip(self, source: Source, key: str, effect: Effect) -> None:
        """List a key as unmodelled."""
        source.read.add(tuple(key.split(".")))
        self.note(source.label + key, effect)

    def note(self, name: str, effect: Effect) -> None:
        """The same, for a key that has been read."""
        entry = self.unmodeled.setdefault(name, UnmodeledKey(name, False, False))
        entry.may_add_memory |= effect in ("adds", "either")
        entry.may_save_memory |= effect in ("saves", "either")

    def sort_leftovers(self, source: Source, known: Mapping[str, Any]) -> None:
        """Account for every key that was not read. One that no table knows could do anything."""
        families = [(key[:-1], effect) for key, effect in known.items() if key.endswith("*")]
        for key, value in list(source.leftovers()):
            effect = known.get(key) or next((effect for start, effect in families if key.startswith(start)), None)
            blank = value in (None, [], {}) or (isinstance(value, str) and value.strip() in source.unset)
            off = value in OFF or (isinstance(value, dict) and value.get("enabled", True) in OFF)
            if blank or effect == "harmless" or re.search(COMMENT_KEY, key) or (effect and off):
                self.ignored.append(source.label + key)
            else:
                self.skip(source, key, effect or "either")
        if source.duplicates:
            keys = ", ".join(source.label + key for key in source.duplicates[:10])
            self.warn("duplicate_key", f"The file repeats {keys}; the last value counts, as it does in the trainer.")

    def warn(self, code: str, message: str) -> None:
        self.warnings.append(Notice(code, message))


def setting(value: Any, source: Source, key: str) -> Setting:
    return Setting(value, source.label + key, source.peek(key) is not None)
