"""A written file's habits: what its trainer does that a well-run job would not, and that no setting of it avoids."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from trainplan_service.core.batch.releases import NEWEST, Release
from trainplan_service.core.schema.job import Job, Offload, Sharding


class Circumstances(NamedTuple):
    """All that habits may depend on. PlanRun asks once for each combination that it tries."""

    job: Job  # with its defaults filled in
    has_experts: bool
    packed: bool
    sharding: Sharding
    offload: Offload
    several_gpus: bool
    checkpointing: bool
    release: Release = NEWEST  # of the format's trainer


class Habits(NamedTuple):
    """Fields to set on the job and the layout, so that they describe the run that the file starts."""

    job: Mapping[str, Any] = {}  # such as fp32_weights, padding_mask or evaluation_loss
    layout: Mapping[str, Any] = {}  # such as loading and saving; never the batch, or a field of the circumstances


def no_habits(circumstances: Circumstances) -> Habits:
    return Habits()
