"""The files that a trainer's config names, which `trainplan check` sends with it.

A config may come from a stranger, and may name any file of this machine. So a file is sent only if it is a DeepSpeed,
accelerate or model config, and each one is named on standard error.
"""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from trainplan._errors import InvalidRequestError, quoted, refusal
from trainplan._files import read_text
from trainplan.cli.files import read_hf_config

MODEL_KEYS = "base_model", "model_name_or_path"
MODEL_FIELDS = {"model", "hf_config", "parameter_count"}  # with one of these, the request has its model already
ATTACHMENT_KEYS = "deepspeed", "deepspeed_config_file", "accelerate_config"
ATTACHMENT_SUFFIXES = ".json", ".yaml", ".yml"
# Top-level keys by which the server, too, knows a DeepSpeed or an accelerate file.
LAUNCHER_KEYS = {
    "zero_optimization",
    "train_micro_batch_size_per_gpu",
    "train_batch_size",
    "gradient_clipping",
    "steps_per_print",
    "compute_environment",
    "distributed_type",
}
JSON_OPENING = r"(?:\s|#.*+)*+(?:\{|//|/\*)"  # after any blanks and # comments
LONGEST_HJSON_LINE = 2000
PYTHON_KEYWORD = r"""\b(deepspeed)\s*=\s*["']([^"'\n]+)["']"""  # in TrainingArguments(...)


def follow_references(fields: dict[str, Any], name: str, attached: list[str]) -> None:
    """Adds to a CheckConfig request the files that its config names, and those given with --attach."""
    attachments = {path: read_text(path, "--attach") for path in attached}
    job = fields.setdefault("job", {})
    waiting = [(name, fields.get("content", "")), *attachments.items()]
    while waiting:
        source, text = waiting.pop(0)
        for key, named in named_paths(text).items():
            path = _find(named, source)
            if path is None or os.path.realpath(path) in map(os.path.realpath, attachments):
                continue
            if key in MODEL_KEYS:
                if os.path.isfile(path / "config.json") and not job.keys() & MODEL_FIELDS:
                    job["hf_config"] = _read_model(path / "config.json", key)
            elif path.suffix in ATTACHMENT_SUFFIXES and os.path.isfile(path):
                attachments[str(path)] = _read_attachment(path, key)
                waiting.append((str(path), attachments[str(path)]))
    for filename, content in attachments.items():
        fields.setdefault("attachments", []).append({"filename": Path(filename).name, "content": content})


def named_paths(text: str) -> dict[str, str]:
    keys = _top_level(text) or dict(re.findall(PYTHON_KEYWORD, text))
    if isinstance(keys.get("deepspeed_config"), dict):  # accelerate keeps DeepSpeed's settings under this key
        keys = keys["deepspeed_config"]
    return {key: keys[key] for key in (*MODEL_KEYS, *ATTACHMENT_KEYS) if isinstance(keys.get(key), str) and keys[key]}


def _top_level(text: str) -> dict[Any, Any]:
    """A config's keys, by the libraries that trainers read it with. Broken syntax has none."""
    import yaml

    from trainplan._json.from_yaml import YAML_ERRORS

    try:
        tree = _load_json(text) if re.match(JSON_OPENING, text) else yaml.safe_load(text)
    except YAML_ERRORS:  # JSON's and Hjson's are among them
        return {}
    return tree if isinstance(tree, dict) else {}


def _load_json(text: str) -> Any:
    """As Hjson, like DeepSpeed, unless a line is so long that Hjson might take seconds over it."""
    import hjson

    if max(map(len, text.split("\n"))) > LONGEST_HJSON_LINE:
        return json.loads(text)
    return hjson.loads(text)


def _find(named: str, source: str) -> Path | None:
    """Looks in the working folder, then in the folder of the file that names it, and in those above."""
    for folder in (Path(), *Path(os.path.realpath(source)).parents):
        if os.path.exists(folder / named):
            return folder / named
    return None


def _read_model(path: Path, key: str) -> Any:
    config = read_hf_config(path)
    if not isinstance(config, dict) or "model_type" not in config:
        raise _not_sent(path, key, "has no model_type, so it is not a model's config")
    _announce(path, key)
    return config


def _read_attachment(path: Path, key: str) -> str:
    text = read_text(path, key)
    keys = _top_level(text)
    has_precision_section = any(isinstance(keys.get(name), dict) for name in ("bf16", "fp16"))  # as only DeepSpeed has
    if not (keys.keys() & LAUNCHER_KEYS or has_precision_section):
        raise _not_sent(path, key, "is not a valid DeepSpeed or accelerate config; --attach sends it anyway")
    _announce(path, key)
    return text


def _not_sent(path: Path, key: str, problem: str) -> InvalidRequestError:
    return refusal("INVALID_VALUE", key, f"names {quoted(str(path))}, which {problem}")


def _announce(path: Path, key: str) -> None:
    print(f"trainplan: including {os.path.realpath(path)!r}, which {key} names", file=sys.stderr)
