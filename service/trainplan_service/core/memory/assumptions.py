"""What a memory estimate takes for granted, and which of its settings no trace or real run has checked."""

from trainplan_service.core.hardware import DEEPSPEED, FSDP, Placement
from trainplan_service.core.workload import Workload

CHECKED_OPTIMIZERS = ("adamw_fused", "adamw_foreach", "sgd_momentum")


def memory_assumptions(workload: Workload, placement: Placement, evaluates: bool) -> list[str]:
    job, sharding = workload.job, placement.sharding
    found = ["Layers are those of transformers 5 on an Ampere or later GPU, and nothing else uses the card."]
    if job.sequence_length:
        found.append("Every row is as long as sequence_length, with no padding mask and no key-value cache.")
    if job.task == "seq2seq_lm":
        found.append("The target is as long as the source.")
    if job.method == "qlora" and job.precision == "bf16":
        found.append("Unquantised weights stay 16-bit. After prepare_model_for_kbit_training, ask with bf16_mixed.")
    if job.loss == "chunked" and job.stage == "sft":
        found.append("The chunked loss keeps 16-bit logits, as torchtune's does. TRL's keeps none, and needs less.")
    if job.optimizer.startswith("paged"):
        found.append(
            "Paged state counts in required_bytes, not in the peak. It can spill to the host, at a cost in speed."
        )
    if sharding in FSDP:
        found.append("FSDP wraps each layer and reduces gradients on every micro batch; no_sync would keep them whole.")
        if job.autocast and job.method == "full":
            found.append("With bf16 and autocast, FSDP keeps its shards in fp32, as accelerate does.")
    if sharding in DEEPSPEED:
        found.append("DeepSpeed keeps fp32 master weights, and its buckets hold at most 2e8 elements.")
    if placement.tensor > 1 and job.kernels != "stock":
        found.append("Tensor parallelism also splits the norms and the loss (sequence and vocabulary parallelism).")
    if placement.pipeline > 1:
        found.append("Stages have equal numbers of layers, and run one forward then one backward (1F1B).")
    unchecked = [
        name
        for name, applies in (
            ("fp16_mixed", job.precision == "fp16_mixed"),
            (job.optimizer, job.optimizer not in CHECKED_OPTIMIZERS),
            (job.quantization, job.quantization in ("nf4", "int8")),
            ("QLoRA on stock kernels", job.method == "qlora" and job.kernels == "stock"),
            ("DPO on full logits", job.stage == "dpo" and job.loss in ("standard", "in_place")),
            ("experts in fp32", workload.architecture.shape.num_local_experts and job.precision != "bf16"),
            ("DDP's buckets", sharding == "ddp" and placement.replicas > 1),
            (sharding, sharding in (*DEEPSPEED, "hybrid")),
            ("offload", placement.offload != "none"),
            (f"{placement.checkpointing} checkpointing", placement.checkpointing in ("selective", "offload")),
            ("model parallelism", placement.data < placement.gpus),
            ("evaluation", evaluates),
        )
        if name and applies
    ]
    if unchecked:
        found.append(f"Not checked against a trace or on real hardware: {', '.join(unchecked)}.")
    return found
