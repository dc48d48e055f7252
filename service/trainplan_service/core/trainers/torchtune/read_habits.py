"""torchtune's habits under the keys of a file, once its run is resolved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainplan_service.core.configs.reading.habits import Habits, Resolved
from trainplan_service.core.configs.reading.options import Setting
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.schema.run import Run
from trainplan_service.core.trainers.torchtune import habits


@dataclass
class TorchtuneHabits(Habits):
    save_adapter_weights_only: Setting

    def saving(self, resolved: Resolved) -> Setting | None:
        adapters_alone = self.save_adapter_weights_only
        several_epochs = (resolved.run.epochs or Run.DEFAULT_EPOCHS) > 1
        return adapters_alone.gives(
            habits.saving(resolved.job, several_epochs=several_epochs, adapters_alone=bool(adapters_alone.value))
        )

    def rules_out(self, changes: Mapping[str, Any], job: Job, layout: Layout) -> bool:
        return "layout.saving" in changes and job.method == "full"
