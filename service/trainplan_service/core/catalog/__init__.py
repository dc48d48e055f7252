"""The GPUs, instances, models and presets that requests can name. The rows are in the JSON files beside this one."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from trainplan_service.core.errors import RefusalError, quoted, required, unknown_name
from trainplan_service.core.limits import check_limits
from trainplan_service.core.models.config import Architecture, check_text_model, read_architecture
from trainplan_service.core.schema.catalog import Gpu, Instance, Model, Preset

Row = TypeVar("Row", Gpu, Instance, Model)
GPU_NAME_NOISE = re.compile(r"nvidia|geforce|tesla|amd|instinct|[^a-z0-9]")


def _gpu_key(name: str) -> str:
    return GPU_NAME_NOISE.sub("", name.lower())


def _model_key(name: str) -> str:
    return _without_owner(name.strip()).lower()


def _without_owner(hub_id: str) -> str:
    return hub_id.rstrip("/").rpartition("/")[2]


class NamedModel(NamedTuple):
    name: str  # the model's name, or one of its aliases
    model: Model


@dataclass(eq=False)
class Catalog:
    gpus: list[Gpu]
    instances: list[Instance]
    models: list[Model]
    presets: list[Preset]
    _architectures: dict[str, Architecture] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def _gpus(self) -> dict[str, Gpu]:
        aliases = {_gpu_key(alias): gpu for gpu in self.gpus for alias in gpu.aliases}
        return aliases | {_gpu_key(gpu.name or ""): gpu for gpu in self.gpus}

    @cached_property
    def _models(self) -> dict[str, NamedModel]:
        aliases = {_model_key(alias): NamedModel(alias, model) for model in self.models for alias in model.aliases}
        return aliases | {_model_key(model.name): NamedModel(model.name, model) for model in self.models}

    def gpu(self, name: str, path: str) -> Gpu:
        key = _gpu_key(name)
        if key in self._gpus:
            return self._gpus[key]
        names = [gpu.name or "" for gpu in self.gpus]
        kinds = [each for each in names if _gpu_key(each.partition("-")[0]) == key]  # "a100" has two sizes
        if len(kinds) > 1:
            raise RefusalError("UNKNOWN_NAME", path, f"is {quoted(name)}, which could be {' or '.join(kinds)}")
        raise unknown_name(path, name, names, "a known GPU")

    def model(self, name: str, path: str) -> Model:
        if found := self._models.get(_model_key(name)):
            return found.model
        names = [_without_owner(each.name) for each in self._models.values()]
        refusal = unknown_name(path, _without_owner(name), names, "in the catalogue")
        raise RefusalError(refusal.reason, path, f"{refusal.problem}; or send its config.json as job.hf_config")

    def hub_id(self, name: str) -> str:
        """The id to load a known model by: the caller's own, if it has an owner."""
        listed = self._models[_model_key(name)]
        if "/" in name:
            return name
        return listed.name if "/" in listed.name else listed.model.name

    def architecture(self, name: str, path: str) -> Architecture:
        model = self.model(name, path)
        if model.name not in self._architectures:
            try:
                self._architectures[model.name] = read_architecture(model.hf_config or {}, "hf_config")
            except RefusalError as refusal:  # A row opens if its text model can be read.
                problem = f"is {quoted(name)}, whose {refusal.field} {refusal.problem}"
                raise RefusalError("UNSUPPORTED", path, problem) from None
        return self._architectures[model.name]

    def preset(self, name: str) -> Preset:
        presets = {preset.name: preset for preset in self.presets}
        if found := presets.get(name.strip().lower().replace("_", "-")):
            return found
        raise unknown_name("preset", name, presets, "a known preset")

    def check_instance(self, instance: Instance, path: str) -> Gpu:
        """The GPU of an instance that has what a plan needs."""
        required(instance.name or None, f"{path}.name")
        return self.gpu(required(instance.gpu, f"{path}.gpu"), f"{path}.gpu")

    def extended(self, gpus: list[Gpu], instances: list[Instance], models: list[Model]) -> "Catalog":
        """With an operator's rows, which win over rows of the same name. A bad row is refused by its index."""
        merged = replace(
            self,
            gpus=_merge("gpus", self.gpus, gpus),
            instances=_merge("instances", self.instances, instances),
            models=_merge("models", self.models, models),
        )
        for index, gpu in enumerate(gpus):
            required(gpu.memory_bytes, f"gpus[{index}].memory_bytes")
        for index, instance in enumerate(instances):
            merged.check_instance(instance, f"instances[{index}]")
        for index, model in enumerate(models):
            check_text_model(required(model.hf_config, f"models[{index}].hf_config"), f"models[{index}].hf_config")
        merged.instances = [each for each in merged.instances if _gpu_key(each.gpu or "") in merged._gpus]
        return merged


def _merge(kind: str, old: Iterable[Row], new: Iterable[Row]) -> list[Row]:
    rows: dict[str, Row] = {}
    for index, row in enumerate(new):
        name = required(row.name or None, f"{kind}[{index}].name")
        check_limits(row, f"{kind}[{index}].")
        if name.lower() in rows:
            raise RefusalError(
                "CONFLICTING_FIELDS", f"{kind}[{index}].name", f"is {quoted(name)}, as in an earlier row"
            )
        rows[name.lower()] = row
    return [row for row in old if (row.name or "").lower() not in rows] + list(rows.values())


@cache
def builtin_catalog() -> Catalog:
    folder = Path(__file__).parent
    return Catalog(
        gpus=[Gpu(**row) for row in _rows(folder / "gpus.json", "gpus")],
        instances=[Instance(**row) for row in _rows(folder / "instances.json", "instances")],
        models=[Model(**row) for file in sorted(folder.glob("models/*.json")) for row in _rows(file, "models")],
        presets=[Preset(**row) for row in _rows(folder / "presets.json", "presets")],
    )


def _rows(file: Path, kind: str) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = json.loads(file.read_bytes())[kind]
    return rows
