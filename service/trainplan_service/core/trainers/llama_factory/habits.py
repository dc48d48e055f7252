"""How LLaMA-Factory loads and saves under the file that is written for it. See its model/patcher.py."""

from trainplan_service.core.configs.habits import Circumstances, Habits
from trainplan_service.core.hardware import FSDP, SHARDS_WEIGHTS
from trainplan_service.core.schema.job import EngineSettings, Job, Loading, Saving, Sharding


def loading_with_device_map(job: Job, sharding: Sharding) -> Loading:
    """The model goes straight to the rank's GPU, and what is trained is upcast to fp32 there."""
    keeps_less_than_it_loads = sharding in SHARDS_WEIGHTS or (sharding != "ddp" and job.method == "full")
    return "each_gpu" if keeps_less_than_it_loads else "sharded"


def casts_frozen_weights(method: str | None, precision: str | None, sharding: Sharding) -> bool:
    """The base keeps its checkpoint's dtype, so fp16 autocast saves a copy of each weight for the backward pass."""
    return method == "lora" and precision == "fp16" and sharding == "ddp"


def written_habits(given: Circumstances) -> Habits:
    # The collator pads to a multiple of 8 tokens, and packed rows are padded too.
    of_job: dict[str, object] = {"padding_mask": True}
    if given.job.loss == "fused_linear":
        of_job["evaluation_loss"] = "standard"
    of_layout: dict[str, object] = {"loading": _written_loading(given), "saving": _written_saving(given)}
    if given.sharding in FSDP:
        of_layout["engine"] = EngineSettings(fsdp_version=1)
    return Habits(job=of_job, layout=of_layout)


def _written_loading(given: Circumstances) -> Loading:
    if given.job.method != "qlora" and given.sharding == "zero3":
        return "host_once"
    if given.job.method != "qlora" and given.sharding in FSDP:
        return "host_each_rank"
    return loading_with_device_map(given.job, given.sharding)


def _written_saving(given: Circumstances) -> Saving:
    if given.sharding in FSDP:
        return "all_on_host"
    return "weights_on_host" if given.job.method == "full" else "sharded"
