"""The objective of a job's stage."""

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.models.objective import Objective
from trainplan_service.core.objectives import OBJECTIVES
from trainplan_service.core.schema.job import Job
from trainplan_service.core.workload.draft import Draft


def settle(draft: Draft) -> None:
    job = draft.job
    job.task = job.task or draft.architecture.default_task
    only_task = OBJECTIVES[job.stage].only_task
    if only_task and job.task != only_task:
        problem = f"is {job.stage}, which needs the task {only_task}, not {job.task}"
        raise RefusalError("UNSUPPORTED", "job.stage", problem)


def objective_of(job: Job) -> Objective:
    return OBJECTIVES[job.stage]
