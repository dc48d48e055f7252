"""Tell a file's format from its top-level keys."""

from typing import Any

from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.launch_files import format_module
from trainplan_service.core.schema.common import Format

READABLE: tuple[Format, ...] = (
    "axolotl", "llama_factory", "torchtune", "deepspeed", "accelerate", "trl", "training_arguments",
)  # fmt: skip
DISTINCT = READABLE[:5]  # the last two are left over when none of these has a mark
EXAMPLE_SCRIPT_KEYS = {"block_size", "train_file", "dataset_config_name"}  # of transformers' own run_clm.py and others
SHARED_KEYS = {"max_length", "max_seq_length", "dtype", "torch_dtype", "attn_implementation"}  # TRL's, and any script's


def detect(source: Source, field: str) -> Format:
    tree = source.tree
    if source.is_python:
        return "training_arguments"
    if "dist_config" in tree or (isinstance(tree.get("model"), str) and "base_model" not in tree):
        problem = "is unclear: a model named under `model` is in a schema that is not read, like LLaMA-Factory's v1"
        raise RefusalError("UNSUPPORTED", field, f"{problem}; the formats are {', '.join(READABLE)}")
    found = _candidates(tree)
    if len(found) == 1:
        return found[0]
    hint = f"it could be {' or '.join(found)}" if found else f"give one of {', '.join(READABLE)}"
    raise RefusalError("MISSING_FIELD", field, f"is required, since the file's keys do not tell it; {hint}")


def _candidates(tree: dict[str, Any]) -> list[Format]:
    marks = {name: {key for key in format_module(name).MARKS.split() if key in tree} for name in READABLE}
    if any(isinstance(each, dict) and "_component_" in each for each in tree.values()):
        return ["torchtune"]
    if "base_model" in tree:
        return ["axolotl"]
    names_model = "model_name_or_path" in tree
    if not (names_model or "per_device_train_batch_size" in tree):
        if any(isinstance(tree.get(key), dict) for key in ("bf16", "fp16")):
            return ["deepspeed"]
        if found := [name for name in DISTINCT if marks[name]]:
            return found
    # The rest hold Trainer's keys. Their defaults differ too much to guess among them.
    if marks["llama_factory"] or (names_model and "dataset" in tree):
        return ["llama_factory"]
    if EXAMPLE_SCRIPT_KEYS & tree.keys():
        return ["training_arguments"]
    if marks["trl"]:
        return ["trl"] if names_model or marks["trl"] - SHARED_KEYS else ["trl", "training_arguments"]
    if names_model:
        return ["trl", "llama_factory", "training_arguments"]
    return ["training_arguments"] if marks["training_arguments"] else []
