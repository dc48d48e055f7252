"""The keys that TRL's reader and writer share, with TRL's defaults."""

from trainplan_service.core.configs.keys import Key

LORA_KEYS = (
    Key("job.lora_rank", "lora_r", "count", default=16),
    Key("job.lora_dropout", "lora_dropout", "number", default=0.05),
)
PACKING = Key("run.packing", "packing", "flag", default=False)
