"""The catalogue's model for the name or path that a file gives."""

import re

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.configs.reading.reading import Reading, Setting
from trainplan_service.core.errors import RefusalError, quoted

# What mirrors and fine-tunes add to a model's name without changing its shape.
NAME_SUFFIX = re.compile(
    r"[-_.](instruct|chat|it|base|hf|sft|dpo|full|merged|fp16|bf16|fp32|sharded|unsloth|bnb|[48]bit|nf4|gptq|awq|int[48]|fp8)$",
    re.IGNORECASE,
)
QUANTIZED_NAME = re.compile(r"bnb|[48]bit|nf4|gptq|awq|int[48]|fp8", re.IGNORECASE)


def listed_name(reading: Reading, named: Setting, catalog: Catalog) -> str:
    """The file's name for its model if the catalogue has that, or else the name without a mirror's additions."""
    name = named.value.replace("\\", "/").rstrip("/")
    if not name.isprintable():
        raise RefusalError("INVALID_VALUE", named.key, f"is {quoted(name)}, which is no model's name or path")
    cached = re.search(r"models--[^/]+--([^/]+)", name)  # a folder of the Hub's cache
    stems = [cached[1] if cached else name]
    while NAME_SUFFIX.search(stems[-1]) and len(stems) < 8:
        stems.append(NAME_SUFFIX.sub("", stems[-1]))
    listed = {each.rpartition("/")[2].lower() for model in catalog.models for each in (model.name, *model.aliases)}
    stem = next((each for each in stems if each.rpartition("/")[2].lower() in listed), name)
    model = catalog.model(stem, "job.model")
    if stem != name:
        reading.warn("model_name_matched", f"{named.key} is {quoted(name)}, taken to have the shape of {model.name}.")
        if QUANTIZED_NAME.search(stems[0][len(stem) :]) and reading.value("job.method") != "qlora":
            reading.report_unmodeled(named.key, "saves")
        return model.name
    return str(name)
