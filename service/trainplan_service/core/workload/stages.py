"""The objective of a job's stage, and the fields that only some stages have."""

from dataclasses import replace
from functools import cache

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.models.objective import Objective
from trainplan_service.core.objectives import OBJECTIVES
from trainplan_service.core.schema.job import Job
from trainplan_service.core.workload.draft import Draft


def settle(draft: Draft) -> None:
    objective = OBJECTIVES[draft.job.stage]
    _settle_task(draft, objective)
    has_reference = objective.reference_passes > 0
    draft.settle({"reference_model": True}, has_reference, otherwise=f"{objective.title} has no reference model")


def objective_of(job: Job) -> Objective:
    """Of a job that has been settled."""
    objective = OBJECTIVES[job.stage]
    return _without_reference(objective) if job.reference_model is False else objective


@cache  # Objectives compare by identity.
def _without_reference(objective: Objective) -> Objective:
    return replace(objective, reference_passes=0)


def _settle_task(draft: Draft, objective: Objective) -> None:
    job, only_task = draft.job, objective.only_task
    job.task = job.task or draft.architecture.default_task
    if only_task and job.task != only_task:
        problem = f"is {job.stage}, which needs the task {only_task}, not {job.task}"
        raise RefusalError("UNSUPPORTED", "job.stage", problem)
