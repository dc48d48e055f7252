"""Write LLaMA-Factory's YAML."""

from typing import Any

from trainplan_service.core.configs.keys import ALL_LINEAR, name_of
from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.configs.writing.yaml_text import to_yaml
from trainplan_service.core.launchers.deepspeed import ZERO_STAGES
from trainplan_service.core.launchers.torchrun import torchrun_flags
from trainplan_service.core.schema.job import Job
from trainplan_service.core.trainers.llama_factory import STAGES
from trainplan_service.core.trainers.llama_factory.keys import ATTENTION, LENGTH, LORA_KEYS
from trainplan_service.core.trainers.transformers import write_arguments

# This is the oldest release of transformers that LLaMA-Factory 0.9.5 runs on. The file suits all the later ones too.
TRANSFORMERS = (4, 55)


def command(draft: Draft) -> str:
    return f"torchrun {torchrun_flags(draft.launch)} -m llamafactory.launcher {draft.spec.filename}"


def write(draft: Draft) -> str:
    job, layout, run = draft.job, draft.launch.layout, draft.launch.run
    stage = draft.stage_in(STAGES)
    keys: dict[str, Any] = {
        "model_name_or_path": draft.model_name,
        "stage": stage.stage_values[0],
        "pref_loss": stage.pref_loss_values[0] if stage.pref_loss_values else None,
        "do_train": True,
        "dataset": f"{FILL_IN}_DATASET",
        "template": f"{FILL_IN}_TEMPLATE",
        **draft.write_keys([LENGTH]),
        "packing": draft.packed,
        "val_size": run.validation_fraction or None,
        "output_dir": "output",
        **write_arguments.write_batch(draft, TRANSFORMERS),
    }
    if job is None:
        return draft.header() + to_yaml(keys)
    if layout.per_device_eval_batch_size and not run.validation_fraction:
        keys["eval_dataset"] = f"{FILL_IN}_EVALUATION_DATASET"
    if not stage.packs:
        draft.refuse_packing()
    keys |= _write_method(draft, job) | write_arguments.write_training(draft, job, TRANSFORMERS)
    # bf16 alone upcasts what is trained, which adapters and DeepSpeed's master weights are in any case.
    upcast = layout.sharding in ZERO_STAGES or (job.method != "full" and job.autocast is not False)
    keys["pure_bf16"] = job.precision == "bf16" and not upcast
    keys["flash_attn"] = name_of(job.attention, ATTENTION)
    keys["enable_liger_kernel"] = _uses_liger(draft, job)
    keys["disable_gradient_checkpointing"] = not layout.gradient_checkpointing
    if layout.gradient_checkpointing:
        keys["use_unsloth_gc"] = layout.checkpoint_policy == "offload"
        keys["use_reentrant_gc"] = False
        if layout.checkpoint_policy == "selective":
            draft.substitute("layout.checkpoint_policy", "full")
    return draft.header() + to_yaml(keys)


def _write_method(draft: Draft, job: Job) -> dict[str, Any]:
    draft.refuse_unless("job.task", "causal_lm")
    draft.refuse_unless("job.quantize_experts", False)
    if job.method == "full":
        return {"finetuning_type": "full"}
    draft.refuse_unless("job.precision", "bf16", "bf16_mixed", "fp16_mixed")
    if job.precision != "bf16":
        draft.substitute("job.precision", "bf16", "a frozen base in 16 bits")
    draft.leave_out_experts()
    targets = "all" if ALL_LINEAR in job.lora_targets else ",".join(job.lora_targets)
    keys = {"finetuning_type": "lora", **draft.write_keys(LORA_KEYS), "lora_target": targets}
    if job.method == "qlora":
        keys["quantization_bit"] = 8 if job.quantization == "int8" else 4
        keys["double_quantization"] = job.quantization == "nf4_double"
    return keys


def _uses_liger(draft: Draft, job: Job) -> bool:
    """One switch turns on Liger's layers and its loss, which stays off for a stage that needs the logits."""
    if job.kernels != "fused" and job.loss == "standard":
        return False
    if draft.stage_in(STAGES).needs_logits:
        draft.refuse_unless("job.loss", "standard")
    elif job.loss != "fused_linear":
        draft.substitute("job.loss", "fused_linear")
    if job.kernels == "compiled":
        raise draft.cannot_express("job.loss", "its only other loss comes with Liger's kernels")
    if job.kernels == "stock":
        draft.substitute("job.kernels", "fused")
    return True
