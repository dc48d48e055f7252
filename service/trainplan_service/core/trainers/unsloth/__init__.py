"""Scripts and notebooks that load their model with Unsloth. Read, not written."""

from trainplan_service.core.configs.spec import FormatSpec
from trainplan_service.core.trainers import transformers

FORMAT = FormatSpec(name="unsloth", filename="train.py", trainer=transformers.TRAINER.name, reads_python=True)
