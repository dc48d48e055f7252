"""How torchtune saves. It has no other habit: it loads shards from mapped files, casts nothing and masks no padding."""

from trainplan_service.core.configs.habits import Circumstances, Habits
from trainplan_service.core.hardware import FSDP
from trainplan_service.core.schema.job import EngineSettings, Job, Saving


def saving(job: Job, *, several_epochs: bool, adapters_alone: bool) -> Saving:
    """The first rank gathers the model after each epoch, and the optimizer's state after all but the last."""
    if job.method != "full":
        return "sharded" if adapters_alone else "weights_on_host"
    return "all_on_host" if several_epochs else "weights_on_host"


def written_habits(given: Circumstances) -> Habits:
    of_layout: dict[str, object] = {
        "saving": saving(given.job, several_epochs=given.several_epochs, adapters_alone=True)
    }
    if given.sharding in FSDP:
        of_layout["engine"] = EngineSettings(fsdp_version=2)
    return Habits(layout=of_layout)
