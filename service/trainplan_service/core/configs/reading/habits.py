"""A trainer's habits: what it does of its own accord, depending on the job and the layout that it ends up with.

A reader cannot state these as it reads, because an attachment or the request may yet change the method, the sharding or
the batch. So it leaves a Habits in `reading.habits`, which is asked once all of that is settled.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from trainplan_service.core.configs.reading.options import Options, Setting
from trainplan_service.core.models.config import Architecture
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.schema.run import Run

if TYPE_CHECKING:
    from trainplan_service.core.configs.reading.reading import Reading


class Resolved(NamedTuple):
    """The run that the files and the request make up together. The job has its defaults filled in."""

    job: Job
    layout: Layout
    run: Run
    architecture: Architecture
    reading: "Reading"

    @property
    def options(self) -> Options:
        return self.reading.options


class Habits:
    """Those of a well-run trainer, which has none. Each method gives one field, or None to leave it as it was read."""

    def by_field(self) -> dict[str, Callable[[Resolved], Setting | None]]:
        """They are asked in this order, and each sees those before it. A field that the request sets is not asked."""
        return {
            "job.loss": self.loss,
            "job.fp32_weights": self.fp32_weights,
            "job.padding_free": self.padding_free,
            "job.padding_mask": self.padding_mask,
            "job.use_cache": self.use_cache,
            "job.evaluation_loss": self.evaluation_loss,
            "job.gathered_predictions": self.gathered_predictions,
            "layout.loading": self.loading,
            "layout.saving": self.saving,
            "layout.engine.fsdp_version": self.fsdp_version,
            "layout.engine.keep_whole_gradients": self.keep_whole_gradients,
        }

    def loss(self, resolved: Resolved) -> Setting | None:
        return None

    def fp32_weights(self, resolved: Resolved) -> Setting | None:
        return None

    def padding_free(self, resolved: Resolved) -> Setting | None:
        return None

    def padding_mask(self, resolved: Resolved) -> Setting | None:
        return None

    def use_cache(self, resolved: Resolved) -> Setting | None:
        return None

    def evaluation_loss(self, resolved: Resolved) -> Setting | None:
        return None

    def gathered_predictions(self, resolved: Resolved) -> Setting | None:
        return None

    def loading(self, resolved: Resolved) -> Setting | None:
        return None

    def saving(self, resolved: Resolved) -> Setting | None:
        return None

    def fsdp_version(self, resolved: Resolved) -> Setting | None:
        return None

    def keep_whole_gradients(self, resolved: Resolved) -> Setting | None:
        return None

    def rules_out(self, changes: Mapping[str, Any], job: Job, layout: Layout) -> bool:
        """Whether a remedy sets a field, by its path, to a value that no file of this trainer gives it."""
        return False

    def review(self, resolved: Resolved) -> None:
        """Last of all, report what no field holds: an unmodelled key, a run that cannot start, or a refusal."""
