"""Write TRL's YAML."""

from typing import Any

from trainplan_service.core.configs.keys import name_of
from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.configs.writing.yaml_text import to_yaml
from trainplan_service.core.launchers.torchrun import torchrun_flags
from trainplan_service.core.schema.job import Job
from trainplan_service.core.trainers.transformers import keys as transformers_keys
from trainplan_service.core.trainers.transformers import script, write_arguments
from trainplan_service.core.trainers.trl import STAGES
from trainplan_service.core.trainers.trl.keys import LORA_KEYS, PACKING


def command(draft: Draft) -> str:
    module = f"trl.scripts.{draft.stage_in(STAGES).script}"
    return f"torchrun {torchrun_flags(draft.launch)} -m {module} --config {draft.spec.filename}"


def write(draft: Draft) -> str:
    job, release, run = draft.job, draft.release, draft.launch.run
    keys: dict[str, Any] = {"model_name_or_path": draft.model_name}
    if job:
        keys |= _write_model(draft, job)
    if run.validation_fraction:
        keys |= {"datasets": [{"path": f"{FILL_IN}_DATASET"}], "test_split_size": run.validation_fraction}
    else:
        keys["dataset_name"] = f"{FILL_IN}_DATASET"
    keys["max_length"] = draft.launch.sequence_length
    stage = draft.stage_in(STAGES)
    keys |= stage.written_keys
    if not stage.packs:
        draft.refuse_packing()
    else:
        keys[PACKING.name] = draft.packed
        if draft.packed and not (job and job.attention == "flash_attention"):
            keys["packing_strategy"] = "wrapped"  # The default strategy needs FlashAttention.
    keys |= {"output_dir": "output", **write_arguments.write_batch(draft, release)}
    if job:
        keys |= write_arguments.write_training(draft, job, release) | write_arguments.write_checkpointing(
            draft, release
        )
        keys["use_liger_kernel"] = job.kernels == "fused"
        if job.kernels == "fused" and job.loss != "fused_linear":
            keys["liger_kernel_config"] = {"fused_linear_cross_entropy": False}
    return draft.header("TRL computes the loss in chunks.") + to_yaml(keys)


def _write_model(draft: Draft, job: Job) -> dict[str, Any]:
    draft.refuse_unless("job.task", "causal_lm")
    draft.refuse_unless("job.quantize_experts", False)
    if job.loss in ("standard", "in_place") or (job.loss == "fused_linear" and job.kernels != "fused"):
        draft.substitute("job.loss", "chunked")
    keys: dict[str, Any] = {
        "dtype": write_arguments.load_dtype(draft, job),
        "attn_implementation": name_of(job.attention, transformers_keys.ATTENTION),
        "use_peft": job.method != "full",
    }
    if job.method != "full":
        keys |= draft.write_keys(LORA_KEYS)
        keys |= {"lora_alpha": script.lora_alpha(job), "lora_target_modules": script.targets(job)}
    if job.method == "qlora" and job.quantization == "int8":
        keys["load_in_8bit"] = True
    elif job.method == "qlora":
        keys |= {"load_in_4bit": True, "use_bnb_nested_quant": job.quantization == "nf4_double"}
        keys["bnb_4bit_quant_storage"] = keys["dtype"]  # Sharding needs one dtype throughout.
    return keys
