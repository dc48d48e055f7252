"""Reads the `quantization_config` of a checkpoint that was saved quantised. transformers loads it as it was saved."""

from typing import Any, NamedTuple

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.schema.job import Quantization

CAN_BE_DEQUANTIZED = ("fp8", "mxfp4", "compressed-tensors")  # while they load


class QuantizedCheckpoint(NamedTuple):
    counts_as: Quantization | None  # None where we do not count its format; 16 bits are then an upper bound
    can_be_dequantized: bool


def read_quantization(config: dict[str, Any], path: str) -> QuantizedCheckpoint | None:
    keys = config.get("quantization_config")
    if not keys:
        return None
    if not isinstance(keys, dict):
        raise RefusalError("INVALID_VALUE", f"{path}.quantization_config", "must be an object")
    return QuantizedCheckpoint(_bitsandbytes_format(keys), keys.get("quant_method") in CAN_BE_DEQUANTIZED)


def _bitsandbytes_format(keys: dict[str, Any]) -> Quantization | None:
    """None unless every linear layer but the head is in it."""
    skips_layers = keys.get("llm_int8_skip_modules") not in (None, [], ["lm_head"])
    if keys.get("quant_method") not in (None, "bitsandbytes") or skips_layers:
        return None
    if keys.get("load_in_4bit") is True:
        return "nf4_double" if keys.get("bnb_4bit_use_double_quant") is True else "nf4"
    return "int8" if keys.get("load_in_8bit") is True else None
