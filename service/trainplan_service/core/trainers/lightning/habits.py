"""The habits of the written train_lightning.py."""

from typing import Any

from trainplan_service.core.configs.habits import Circumstances, Habits
from trainplan_service.core.hardware import FSDP
from trainplan_service.core.schema.job import EngineSettings
from trainplan_service.core.trainers.transformers import habits as transformers_habits


def habits(given: Circumstances) -> Habits:
    """It loads and saves as train.py does, but FSDPStrategy is FSDP1, and takes a whole model from every rank."""
    layout: dict[str, Any] = transformers_habits.layout_habits(given)
    if given.sharding in FSDP:
        layout["engine"] = EngineSettings(fsdp_version=1)
        if given.job.method != "qlora":
            layout["loading"] = "host_each_rank"
    return Habits(job=transformers_habits.script_masks(given.job), layout=layout)
