"""Reads a Hugging Face config.json."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from trainplan_service.core.errors import RefusalError, unknown_name
from trainplan_service.core.models.description import Description
from trainplan_service.core.models.families import FAMILIES
from trainplan_service.core.models.family import Family, Shape
from trainplan_service.core.models.graph import Graph
from trainplan_service.core.models.keys import whole_number
from trainplan_service.core.models.recipe import Recipe
from trainplan_service.core.schema.job import Task

TEXT_TYPES = {each.multimodal_type: each.model_type for each in FAMILIES.values() if each.multimodal_type}


@dataclass(eq=False)
class Architecture:
    """A config.json, checked. Equal configs give the same object, so caches can key on it."""

    model_type: str
    family: Family
    shape: Shape
    default_task: Task


@lru_cache(maxsize=32)
def describe(architecture: Architecture, recipe: Recipe) -> Description:
    g = Graph(recipe)
    architecture.family.build(g)
    return g.finish()


def read_architecture(config: dict[str, Any], path: str) -> Architecture:
    """A multimodal model's config holds the text model's as `text_config`."""
    is_multimodal = isinstance(config.get("text_config"), dict)
    if is_multimodal:
        implied_type = TEXT_TYPES.get(str(config.get("model_type")))
        text, text_path = {"model_type": implied_type} | config["text_config"], f"{path}.text_config"
    else:
        text, text_path = config, path

    family = _find_family(text.get("model_type"), f"{text_path}.model_type")
    values = family.read(text, text_path)
    values["num_labels"] = _count_labels(config, text_path)
    if is_multimodal and isinstance(config.get("vision_config"), dict):
        tower = family.vision_tower(**family.vision_tower.read(config["vision_config"], f"{path}.vision_config"))
        values["tower_parameters"] = tower.parameters(text_width=getattr(family(**values), "hidden_size", 0))
    return architecture_of(family.model_type, tuple(values.items()), _default_task(config, family), text_path)


@lru_cache(maxsize=256)
def architecture_of(model_type: str, values: tuple[tuple[str, Any], ...], task: Task, path: str) -> Architecture:
    family = FAMILIES[model_type](**dict(values))
    family.check(path)
    return Architecture(model_type=model_type, family=family, shape=family.shape(), default_task=task)


def _find_family(model_type: Any, path: str) -> type[Family]:
    if not isinstance(model_type, str):
        raise RefusalError("MISSING_FIELD", path, 'is required, as text such as "llama"')
    name = model_type.strip().lower()
    if name not in FAMILIES:
        raise unknown_name(path, name, FAMILIES, "a known family")
    return FAMILIES[name]


def _count_labels(config: dict[str, Any], path: str) -> int:
    if config.get("num_labels") is not None:
        return whole_number()(config["num_labels"], f"{path}.num_labels")
    if isinstance(config.get("id2label"), dict) and config["id2label"]:
        return len(config["id2label"])
    return Family.num_labels


def _default_task(config: dict[str, Any], family: type[Family]) -> Task:
    if "ForSequenceClassification" in str(config.get("architectures")) and "sequence_classification" in family.tasks:
        return "sequence_classification"
    return family.tasks[0]
