"""The keys that torchtune's reader and writer share, with its defaults."""

from trainplan_service.core.configs.keys import Key

BATCH_KEYS = (
    Key("layout.per_device_batch_size", "batch_size", "count"),
    Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count", default=1),
)
CHECKPOINTING = Key("layout.gradient_checkpointing", "enable_activation_checkpointing", "flag", default=False)
PARALLEL_KEYS = (
    Key("layout.tensor_parallel_size", "tensor_parallel_dim", "count", default=1),
    Key("layout.context_parallel_size", "context_parallel_dim", "count", default=1),
)
LORA_KEYS = (
    Key("job.lora_rank", "lora_rank", "count", default=8),
    Key("job.lora_dropout", "lora_dropout", "number", default=0.0),
)
LOSSES = {
    "standard": "torch.nn.CrossEntropyLoss",
    "chunked": "torchtune.modules.loss.CEWithChunkedOutputLoss",
    "fused_linear": "torchtune.modules.loss.LinearCrossEntropyLoss",  # only on the main branch
}
ATTENTION_MODULES = {"q_proj": "q_proj", "k_proj": "k_proj", "v_proj": "v_proj", "output_proj": "o_proj"}
MLP_MODULES = ("gate_proj", "up_proj", "down_proj")
