"""The Python class of each optimizer, for the trainers whose files name one."""

from typing import Any, NamedTuple


class OptimizerClass(NamedTuple):
    path: str
    options: dict[str, Any]  # the keywords that set it apart from the rows below it


OPTIMIZER_CLASSES = {
    "adamw_fused": OptimizerClass("torch.optim.AdamW", options={"fused": True}),
    "adamw_foreach": OptimizerClass("torch.optim.AdamW", options={}),
    "adamw_8bit": OptimizerClass("bitsandbytes.optim.AdamW8bit", options={}),
    "adamw_4bit": OptimizerClass("torchao.optim.AdamW4bit", options={}),
    "paged_adamw_8bit": OptimizerClass("bitsandbytes.optim.PagedAdamW8bit", options={}),
    "paged_adamw_32bit": OptimizerClass("bitsandbytes.optim.PagedAdamW", options={}),
    "adafactor": OptimizerClass("torch.optim.Adafactor", options={}),
    "sgd_momentum": OptimizerClass("torch.optim.SGD", options={"momentum": 0.9}),
    "sgd": OptimizerClass("torch.optim.SGD", options={}),
}
