"""The catalogue's model for the name or path that a file gives."""

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.configs.reading.reading import Reading, Setting
from trainplan_service.core.errors import RefusalError, quoted


def listed_name(reading: Reading, named: Setting, catalog: Catalog) -> str:
    """The name for the resolved job. It is the file's own, unless that adds nothing to the catalogue's."""
    name: str = named.value.replace("\\", "/").rstrip("/")
    if not name.isprintable():
        raise RefusalError("INVALID_VALUE", named.key, f"is {quoted(name)}, which is no model's name or path")
    match = catalog.match(name, "job.model")
    if match.is_exact or match.hf_config != match.model.hf_config:
        return name
    reading.warn("model_name_matched", match.explained(named.key))
    return match.model.name
