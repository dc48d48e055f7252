"""What accelerate's reader and writer share."""

from trainplan_service.core.configs.keys import Key

PARALLEL_KEYS = (
    Key("layout.tensor_parallel_size", "parallelism_config_tp_size", "count"),
    Key("layout.context_parallel_size", "parallelism_config_cp_size", "count"),
)
