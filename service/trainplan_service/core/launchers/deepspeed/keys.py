"""What DeepSpeed's reader and writer share."""

from trainplan_service.core.configs.keys import Key

MICRO = Key("layout.per_device_batch_size", "train_micro_batch_size_per_gpu", "count")
ACCUMULATION = Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count")
# The fields of layout.engine that only stage 3 has, with their keys in zero_optimization.
STAGE3_SIZES = {
    "prefetch_bucket_size": "stage3_prefetch_bucket_size",
    "param_persistence_threshold": "stage3_param_persistence_threshold",
    "max_live_parameters": "stage3_max_live_parameters",
    "max_reuse_distance": "stage3_max_reuse_distance",
    "sub_group_size": "sub_group_size",
}
