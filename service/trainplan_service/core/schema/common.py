# Generated from proto/ by `make proto`. Do not edit.
"""The messages and enums of common.proto."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from trainplan_service.core.limits import Limit, Text
from trainplan_service.core.message import Message


# Only the fields that are set in a message, by name, each as its dataclass holds it.
Given = dict[str, Any]

# The program that a config is for.
Format = Literal[
    "training_arguments",
    "trl",
    "axolotl",
    "llama_factory",
    "torchtune",
    "deepspeed",
    "accelerate",
    "lightning",
    "megatron",
    "skypilot",
    "kubernetes",
    "slurm",
    "requirements",
    "dataset_info",
    "ms_swift",
    "unsloth",
]


@dataclass(repr=False, eq=False)
class Notice(Message):
    """Something that the caller should know about an answer."""

    # A stable name in lower snake case, for programs. New codes may appear.
    code: str
    # The same for people. Its wording may change.
    message: str


@dataclass(repr=False, eq=False)
class ExplanationRow(Message):
    """One row of the step-by-step table."""

    # What the row works out.
    quantity: str
    # The rule, with this request's numbers in it.
    formula: str
    # The result, as text.
    value: str


@dataclass(repr=False, eq=False)
class Config(Message):
    """A file that a trainer, launcher or scheduler reads."""

    # Whose file it is. In an attachment, detected by default.
    format: Format | None = None
    # A name to save it under. The server never opens it. Default: none.
    filename: str | None = None
    # The file's text. Required.
    content: str | None = None

    LIMITS: ClassVar[dict[str, Limit]] = {
        "filename": Text(max_characters=1_024),
        "content": Text(max_characters=262_144),
    }
