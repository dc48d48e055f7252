"""The keys that LLaMA-Factory's reader and writer share, with its defaults."""

from trainplan_service.core.configs.keys import Key

LENGTH = Key("job.sequence_length", "cutoff_len", "count", default=2048)
LORA_KEYS = (
    Key("job.lora_rank", "lora_rank", "count", default=8),
    Key("job.lora_dropout", "lora_dropout", "number", default=0.0),
)
ATTENTION = {"sdpa": "sdpa", "disabled": "eager", "fa2": "flash_attention", "fa3": "flash_attention"}
