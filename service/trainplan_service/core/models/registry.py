"""Classes by `model_type`, each in a module of its own that is imported when it is first needed."""

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from typing import Protocol, TypeVar


class HasModelType(Protocol):
    @property
    def model_type(self) -> str: ...


Entry = TypeVar("Entry", bound=HasModelType)


class Registry(Mapping[str, type[Entry]]):
    """Each module of the package is named for a `model_type`, with `_` for `-`, and has its class as `attribute`."""

    def __init__(self, package: str, attribute: str) -> None:
        self._package, self._attribute = package, attribute
        self._found: dict[str, type[Entry]] = {}

    @cached_property
    def _modules(self) -> set[str]:
        [folder] = import_module(self._package).__path__
        return {name.removesuffix(".py") for name in os.listdir(folder) if name.endswith(".py")} - {"__init__"}

    def _load(self, module: str) -> type[Entry]:
        if module not in self._found:
            self._found[module] = getattr(import_module(f"{self._package}.{module}"), self._attribute)
        return self._found[module]

    def __getitem__(self, model_type: str) -> type[Entry]:
        module = model_type.replace("-", "_")
        if module not in self._modules or str(self._load(module).model_type) != model_type:
            raise KeyError(model_type)
        return self._load(module)

    def __iter__(self) -> Iterator[str]:
        return (str(self._load(module).model_type) for module in sorted(self._modules))

    def __len__(self) -> int:
        return len(self._modules)
