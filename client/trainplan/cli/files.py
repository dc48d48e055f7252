"""A model's folder as the command reads it, and the configs that the command saves."""

import os
from pathlib import Path
from typing import Any

from trainplan._errors import quoted, refusal
from trainplan._files import read_text
from trainplan._json.read import parse_json


def read_hf_config(name: str | Path) -> Any:
    """A config.json, or the folder that holds one."""
    inside = Path(os.path.expanduser(name), "config.json")
    return parse_json(read_text(inside if os.path.exists(inside) else name, "--hf-config"), "--hf-config")


def save_configs(configs: list[dict[str, str]], folder: str, force: bool) -> list[Path]:
    """Saves all of them, or none if one would replace a file."""
    paths = [Path(folder, Path(config["filename"]).name) for config in configs]
    taken = [str(path) for path in paths if os.path.lexists(path)]
    if taken and not force:
        raise refusal("CONFLICTING_FIELDS", "--write", f"would replace {', '.join(taken)}; add --force to allow it")
    try:
        for path, config in zip(paths, configs, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(config["content"], encoding="utf-8")
    except OSError as error:
        problem = f"is {quoted(folder)}, which cannot be written: {error.strerror}"
        raise refusal("INVALID_VALUE", "--write", problem) from None
    return paths
