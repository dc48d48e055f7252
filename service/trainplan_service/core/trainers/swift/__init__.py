"""ms-swift's commands and YAML: Trainer's keys and steps, with defaults and keys of its own. Read, not written."""

from trainplan_service.core.configs.spec import FormatSpec
from trainplan_service.core.trainers import transformers

FORMAT = FormatSpec(name="ms_swift", filename="swift.yaml", trainer=transformers.TRAINER.name)
