"""Tables of keys, which serve a format's reader and its writer alike."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

ALL_LINEAR = "all-linear"
PARALLEL_SIZES = ("tensor_parallel_size", "pipeline_parallel_size", "context_parallel_size")
SAVED_IN_FP32 = ("gpt2", "bert", "roberta", "xlm-roberta", "distilbert", "modernbert", "t5", "vit", "resnet", "olmo2")


class Key(NamedTuple):
    """A file's key that holds one of our fields as it is."""

    path: str  # ours, such as "job.lora_rank"
    name: str  # the file's
    kind: Literal["count", "number", "flag"]
    default: Any = None  # the trainer's

    def under(self, parent: str) -> "Key":
        return self._replace(name=f"{parent}.{self.name}")


def name_of(value: object, names: Mapping[str, Any]) -> str | None:
    """A trainer's first name for our value, in a table from its names to our values."""
    return next((name for name, each in names.items() if each == value), None)
