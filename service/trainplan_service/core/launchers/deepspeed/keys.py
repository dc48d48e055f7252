"""What DeepSpeed's reader and writer share."""

from trainplan_service.core.configs.keys import Key

MICRO = Key("layout.per_device_batch_size", "train_micro_batch_size_per_gpu", "count")
ACCUMULATION = Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count")
BUCKET_ELEMENTS = 2 * 10**8  # the most that the memory estimate allows for
