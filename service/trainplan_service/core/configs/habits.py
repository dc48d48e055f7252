"""A written file's habits: what its trainer does that a well-run job would not, and that no setting of it avoids."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from trainplan_service.core.batch.releases import NEWEST, Release
from trainplan_service.core.models.config import Architecture
from trainplan_service.core.schema.job import Job, Offload, Sharding
from trainplan_service.core.schema.run import Run


class Circumstances(NamedTuple):
    """All that habits may depend on. PlanRun asks once for each combination that it tries."""

    job: Job  # with its defaults filled in
    has_experts: bool
    packed: bool
    sharding: Sharding
    offload: Offload
    several_gpus: bool
    checkpointing: bool
    architecture: Architecture
    tensor_parallel: bool = False
    context_parallel: bool = False
    several_epochs: bool = False
    release: Release = NEWEST  # of the format's trainer


class Habits(NamedTuple):
    """Fields to set on the job and the layout, so that they describe the run that the file starts."""

    job: Mapping[str, Any] = {}  # such as fp32_weights, padding_mask or evaluation_loss
    layout: Mapping[str, Any] = {}  # such as loading and saving; never the batch, or a field of the circumstances


def may_take_several_epochs(run: Run) -> bool:
    """With max_steps, that depends on the batch."""
    return (run.epochs or Run.DEFAULT_EPOCHS) > 1 or bool(run.max_steps)


def no_habits(circumstances: Circumstances) -> Habits:
    return Habits()
