"""Ask a trainer's habits for their fields, once the files and the request have been resolved."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from trainplan_service.core.cards import find_gpu
from trainplan_service.core.catalog import Catalog
from trainplan_service.core.configs.reading.habits import Resolved
from trainplan_service.core.configs.reading.reading import Reading
from trainplan_service.core.hardware import given_settings
from trainplan_service.core.schema.job import EngineSettings, Job, Layout
from trainplan_service.core.schema.run import Run
from trainplan_service.core.workload import resolve_job


class Setup(NamedTuple):
    """A job and its layout, with the Reading that says where their fields came from."""

    job: Job
    layout: Layout
    reading: Reading

    def asked_with(self, changes: Mapping[str, Any]) -> "Setup":
        """As if the request had set these fields too, by their paths."""
        changed = Setup(job=replace(self.job), layout=replace(self.layout), reading=self.reading.copy())
        changed.reading.request.update(changes)
        for path, value in changes.items():
            _set_field(changed.job, changed.layout, path, value)
        return changed


def with_habits(plain: Setup, run: Run, catalog: Catalog) -> Setup:
    setup = plain.asked_with({})
    reading, workload = setup.reading, resolve_job(setup.job, catalog, find_gpu(setup.layout, catalog))
    filled_job = replace(workload.job)
    resolved = Resolved(filled_job, setup.layout, run, workload.architecture, reading)
    for path, habit in reading.habits.by_field().items():
        setting = None if path in reading.request else habit(resolved)
        if setting is not None:
            reading.settings[path] = setting
            for job in (setup.job, filled_job):
                _set_field(job, setup.layout, path, setting.value)
    reading.habits.review(resolved)
    return setup


def _set_field(job: Job, layout: Layout, path: str, value: Any) -> None:
    message, name = path.rsplit(".", 1)
    if message == "layout.engine":
        layout.engine = EngineSettings(**given_settings(layout.engine) | {name: value})
    else:
        setattr(job if message == "job" else layout, name, value)
