"""Ask a trainer's habits for their fields, once the files and the request have been resolved."""

from dataclasses import replace

from trainplan_service.core.cards import find_gpu
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.configs.reading.habits import Resolved
from trainplan_service.core.configs.reading.reading import Reading
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.schema.run import Run
from trainplan_service.core.workload import resolve_job


def add_habits(job: Job, layout: Layout, run: Run, reading: Reading, catalog: Catalog) -> None:
    """Set the fields on `job` and `layout`, and record in `reading` where each came from."""
    workload = resolve_job(job, catalog, find_gpu(layout, catalog))
    filled_job = replace(workload.job)
    resolved = Resolved(job=filled_job, layout=layout, run=run, architecture=workload.architecture, reading=reading)
    for path, habit in reading.habits.by_field().items():
        setting = None if path in reading.request else habit(resolved)
        if setting is not None:
            reading.settings[path] = setting
            message, name = path.split(".")
            for target in (job, filled_job) if message == "job" else (layout,):
                setattr(target, name, setting.value)
    reading.habits.review(resolved)
