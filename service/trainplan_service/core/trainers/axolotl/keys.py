"""The keys that Axolotl's reader and writer share, with Axolotl's defaults."""

from trainplan_service.core.configs.keys import Key
from trainplan_service.core.schema.job import Loss

KEYS = (
    Key("job.sequence_length", "sequence_len", "count", default=512),
    Key("layout.per_device_batch_size", "micro_batch_size", "count", default=1),
    Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count", default=1),
    Key("run.epochs", "num_epochs", "number", default=1.0),
    Key("run.drop_last", "dataloader_drop_last", "flag", default=False),
    Key("run.packing", "sample_packing", "flag", default=False),
)
LORA_KEYS = (Key("job.lora_rank", "lora_r", "count"), Key("job.lora_dropout", "lora_dropout", "number", default=0.0))
LORA_KERNELS = ("lora_mlp_kernel", "lora_qkv_kernel", "lora_o_kernel")
LOSS_KEYS: dict[Loss, str] = {
    "in_place": "liger_cross_entropy",
    "chunked": "chunked_cross_entropy",
    "fused_linear": "liger_fused_linear_cross_entropy",
}
ATTENTION_FLAGS = {
    "eager_attention": "eager", "sdp_attention": "sdpa", "flash_attention": "flash_attention",
    "flex_attention": "flash_attention", "xformers_attention": "flash_attention", "sage_attention": "flash_attention",
}  # fmt: skip
