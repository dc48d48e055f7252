"""The families, by the `model_type` of their config.json. docs/models.md shows how to add one."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from pathlib import Path

from trainplan_service.core.models.family import Family

# Families that are still in a module of another name.
_GROUPED = {
    "bert": ("bert", "Bert"),
    "roberta": ("bert", "Roberta"),
    "xlm_roberta": ("bert", "XlmRoberta"),
    "distilbert": ("bert", "DistilBert"),
    "modernbert": ("bert", "ModernBert"),
    "t5": ("t5", "T5"),
    "vit": ("vision", "Vit"),
    "resnet": ("vision", "ResNet"),
    "qwen3_5_text": ("qwen3_5", "Qwen35"),
}


class _Families(Mapping[str, type[Family]]):
    """Each module here is named for a `model_type`, with `_` for `-`, and holds its `FAMILY`.

    A module is imported when it is first needed. Only a listing of the families imports them all.
    """

    def __init__(self) -> None:
        self._files = {file.stem for file in Path(__file__).parent.glob("[!_]*.py")}
        self._modules = self._files - {"vision", "qwen3_5"} | set(_GROUPED)

    def _family_in(self, module: str) -> type[Family]:
        home, name = (module, "FAMILY") if module in self._files else _GROUPED[module]
        found = vars(import_module(f"{__name__}.{home}"))
        family: type[Family] = found[name if name in found else _GROUPED[module][1]]
        return family

    @cached_property
    def _model_types(self) -> list[str]:
        return sorted(self._family_in(module).model_type for module in self._modules)

    def __getitem__(self, model_type: str) -> type[Family]:
        module = model_type.replace("-", "_")
        if module not in self._modules or self._family_in(module).model_type != model_type:
            raise KeyError(model_type)
        return self._family_in(module)

    def __iter__(self) -> Iterator[str]:
        return iter(self._model_types)

    def __len__(self) -> int:
        return len(self._modules)


FAMILIES = _Families()
