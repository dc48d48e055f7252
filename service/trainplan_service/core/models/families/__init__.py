"""The families, by the `model_type` of their config.json. docs/architecture.md shows how to add one."""

from trainplan_service.core.models.family import Family
from trainplan_service.core.models.registry import Registry

FAMILIES: Registry[Family] = Registry(__name__, "FAMILY")
