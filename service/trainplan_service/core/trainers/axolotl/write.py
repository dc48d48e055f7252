"""Write Axolotl's YAML."""

from typing import Any

from trainplan_service.core.configs.keys import ALL_LINEAR, name_of
from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.configs.writing.yaml_text import to_yaml
from trainplan_service.core.launchers import deepspeed
from trainplan_service.core.launchers.deepspeed import ZERO_STAGES
from trainplan_service.core.launchers.fsdp import write as write_fsdp
from trainplan_service.core.launchers.torchrun import torchrun_flags
from trainplan_service.core.schema.job import Job
from trainplan_service.core.trainers.axolotl import STAGES
from trainplan_service.core.trainers.axolotl.keys import (
    ATTENTION_FLAGS,
    FSDP2_ONLY,
    KEYS,
    LORA_KERNELS,
    LORA_KEYS,
    LOSS_KEYS,
)
from trainplan_service.core.trainers.transformers import keys as transformers_keys
from trainplan_service.core.trainers.transformers import script, write_arguments

LIGER_PLUGIN = "axolotl.integrations.liger.LigerPlugin"
LIGER_LAYERS = ("liger_rope", "liger_rms_norm", "liger_glu_activation")


def command(draft: Draft) -> str:
    return f"torchrun {torchrun_flags(draft.launch)} -m axolotl.cli.train {draft.spec.filename}"


def write(draft: Draft) -> str:
    job, layout, run = draft.job, draft.launch.layout, draft.launch.run
    draft.refuse_parallelism("pipeline_parallel_size")
    draft.refuse_if_set("run.max_steps_per_epoch")
    stage = draft.stage_in(STAGES)
    if not stage.packs:
        draft.refuse_packing()
    dataset = {"path": f"{FILL_IN}_DATASET", "type": stage.dataset_type}
    keys: dict[str, Any] = {"base_model": draft.model_name, "datasets": [dataset], "output_dir": "output"}
    keys |= draft.write_keys(KEYS) | {"sample_packing": draft.packed, "max_steps": run.max_steps}
    keys |= {"warmup_ratio": run.warmup_ratio} if draft.warmup_steps is None else {"warmup_steps": draft.warmup_steps}
    keys |= {"val_set_size": run.validation_fraction, "eval_batch_size": layout.per_device_eval_batch_size}
    if layout.per_device_eval_batch_size and not run.validation_fraction:
        keys["test_datasets"] = [{**dataset, "path": f"{FILL_IN}_EVALUATION_DATASET", "split": "train"}]
    keys["learning_rate"] = 2e-4 if job and job.method != "full" else 2e-5
    for size in ("tensor_parallel_size", "context_parallel_size"):
        keys[size] = getattr(layout, size) if getattr(layout, size) > 1 else None
    if job:
        keys |= _write_job(draft, job) | _write_adapter(draft, job) | _write_kernels(job) | _write_layout(draft, job)
    return draft.header("Axolotl needs a learning_rate; this one is only a common choice.") + to_yaml(keys)


def _write_job(draft: Draft, job: Job) -> dict[str, Any]:
    draft.refuse_unless("job.task", "causal_lm")
    if job.method == "full":
        draft.refuse_unless("job.precision", "bf16_mixed", "bf16", "fp32")
    keeps_fp32_copy = draft.launch.layout.sharding != "ddp" and job.method == "full"
    if job.precision == "fp16_mixed" or (job.precision == "bf16_mixed" and not keeps_fp32_copy):
        draft.substitute("job.precision", "bf16", "16-bit weights with no fp32 copy")
    if job.precision == "bf16" and job.autocast is False:
        draft.substitute("job.autocast", True, "autocast")
    keys: dict[str, Any] = {
        "bf16": job.precision in ("bf16", "bf16_mixed"),
        "fp16": job.precision == "fp16_mixed",
        "optimizer": write_arguments.optimizer_name(draft),
    }
    if rl_values := draft.stage_in(STAGES).rl_values:
        keys["rl"] = rl_values[0]
    if draft.release >= FSDP2_ONLY:
        keys["attn_implementation"] = name_of(job.attention, transformers_keys.ATTENTION)
    else:
        keys[str(name_of(job.attention, ATTENTION_FLAGS))] = True
    return keys


def _write_adapter(draft: Draft, job: Job) -> dict[str, Any]:
    if job.method == "full":
        return {}
    int8 = job.quantization == "int8"
    keys: dict[str, Any] = {"adapter": "lora" if int8 else job.method}
    keys |= draft.write_keys(LORA_KEYS) | {"lora_alpha": script.lora_alpha(job)}
    if ALL_LINEAR not in job.lora_targets:
        keys["lora_target_modules"] = list(job.lora_targets)
    elif job.quantize_experts:
        raise draft.cannot_express("job.quantize_experts", "Axolotl takes it only with lora_targets named one by one")
    else:
        keys["lora_target_linear"] = True
        draft.leave_out_experts()
    keys |= dict.fromkeys(LORA_KERNELS, False)  # They turn on unless they are told not to.
    if job.method == "qlora":
        keys["load_in_8bit" if int8 else "load_in_4bit"] = True
    if job.quantization == "nf4":
        keys["bnb_config_kwargs"] = {"bnb_4bit_use_double_quant": False}
    if job.quantize_experts:
        keys["quantize_moe_experts"] = True
    return keys


def _write_kernels(job: Job) -> dict[str, Any]:
    flags = list(LIGER_LAYERS) if job.kernels == "fused" else []
    if job.loss in LOSS_KEYS:
        flags.append(LOSS_KEYS[job.loss])
    plugins = [LIGER_PLUGIN] if any(flag.startswith("liger") for flag in flags) else None
    return {"plugins": plugins, **dict.fromkeys(flags, True), "torch_compile": job.kernels == "compiled"}


def _write_layout(draft: Draft, job: Job) -> dict[str, Any]:
    layout = draft.launch.layout
    keys: dict[str, Any] = {"gradient_checkpointing": layout.gradient_checkpointing}
    if layout.gradient_checkpointing:
        keys["gradient_checkpointing_kwargs"] = {"use_reentrant": False}
        keys["activation_offloading"] = layout.checkpoint_policy == "offload"
        if layout.checkpoint_policy == "selective":
            draft.substitute("layout.checkpoint_policy", "full")
    if layout.sharding in ZERO_STAGES:
        keys |= {"deepspeed": deepspeed.FORMAT.filename, "max_grad_norm": 1.0}
    elif layout.sharding == "ddp":
        draft.refuse_unless("layout.offload", "none")
    else:
        if job.method == "qlora" and not draft.stage_in(STAGES).quantizes_under_fsdp:
            hint = f"Axolotl runs {job.stage.upper()} on a quantised model under DeepSpeed only"
            raise draft.cannot_express("layout.sharding", hint)
        if job.optimizer == "adamw_8bit":
            keys["optimizer"] = "adamw_torch_8bit"  # That of bitsandbytes fails under FSDP2.
        keys |= write_fsdp.write_sync(draft) | {"fsdp_version": 2}
        keys["fsdp_config"] = {
            "offload_params": write_fsdp.offloads(draft),
            "reshard_after_forward": True,
            "auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
            "state_dict_type": "FULL_STATE_DICT",
        }
        shards, replicas = write_fsdp.mesh_sizes(draft)
        if shards != layout.gpu_count:
            keys |= {"dp_shard_size": shards, "dp_replicate_size": replicas}
    return keys
