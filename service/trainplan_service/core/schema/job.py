"""What is trained, and how it sits on hardware."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from trainplan_service.core.schema.catalog import Gpu

Task = Literal["causal_lm", "sequence_classification", "seq2seq_lm", "image_classification"]
Stage = Literal["sft", "dpo"]
Method = Literal["full", "lora", "qlora"]
Quantization = Literal["nf4_double", "nf4", "int8"]
Precision = Literal["bf16_mixed", "bf16", "fp16_mixed", "fp32"]
Optimizer = Literal[
    "adamw_fused", "adamw_foreach", "adamw_8bit", "adamw_4bit", "paged_adamw_8bit",
    "paged_adamw_32bit", "adafactor", "sgd_momentum", "sgd",
]  # fmt: skip
Attention = Literal["sdpa", "eager", "flash_attention"]
Kernels = Literal["stock", "fused", "compiled"]
Loss = Literal["standard", "in_place", "chunked", "fused_linear"]
CheckpointPolicy = Literal["full", "selective", "offload"]
Sharding = Literal["ddp", "zero1", "zero2", "zero3", "fsdp", "hybrid"]
Offload = Literal["none", "optimizer", "all"]


@dataclass
class Job:
    """`workload.resolve_job` fills the defaults that depend on the model or the method."""

    model: str | None = None
    hf_config: dict[str, Any] | None = None
    parameter_count: int | None = None
    task: Task | None = None
    stage: Stage = "sft"
    sequence_length: int | None = None
    image_size: int | None = None
    method: Method = "full"
    quantization: Quantization | None = None
    quantize_experts: bool | None = None
    lora_rank: int | None = None
    lora_targets: Sequence[str] = ()
    lora_dropout: float | None = None
    precision: Precision | None = None
    autocast: bool | None = None
    optimizer: Optimizer = "adamw_fused"
    attention: Attention | None = None
    kernels: Kernels = "stock"
    loss: Loss = "standard"


@dataclass
class Layout:
    gpu: str | None = None
    custom_gpu: Gpu | None = None
    gpu_count: int = 1
    gpus_per_node: int | None = None
    network_gbps: float | None = None
    usable_memory_fraction: float = 1.0
    per_device_batch_size: int = 1
    gradient_accumulation_steps: int = 1
    per_device_eval_batch_size: int | None = None
    gradient_checkpointing: bool = False
    checkpoint_policy: CheckpointPolicy | None = None
    sharding: Sharding = "ddp"
    offload: Offload = "none"
    tensor_parallel_size: int = 1
    pipeline_parallel_size: int = 1
    context_parallel_size: int = 1
