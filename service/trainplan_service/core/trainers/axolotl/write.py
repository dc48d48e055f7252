"""Axolotl's YAML."""

from typing import Any

from trainplan_service.core.configs.reading.reading import ALL_LINEAR, Dtype, Key, Reading, setting, write_keys
from trainplan_service.core.configs.reading.source import TRUTHS, Source
from trainplan_service.core.configs.writing.draft import FILL_IN, ZERO_STAGES, Draft, release, to_yaml, torchrun_flags
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.launchers import deepspeed, fsdp
from trainplan_service.core.schema.job import Job
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.axolotl.keys import KNOWN, PLUGINS
from trainplan_service.core.trainers.transformers import hugging_face

FILENAME = "axolotl.yaml"
TRAINER: Trainer = "axolotl"
MARKS = "base_model sequence_len sample_packing val_set_size lora_target_linear num_epochs"
FSDP2_ONLY = (0, 21)
KEYS = (
    Key("job.sequence_length", "sequence_len", "count", 512),
    Key("layout.per_device_batch_size", "micro_batch_size", "count", 1),
    Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count", 1),
    Key("run.epochs", "num_epochs", "number", 1.0),
    Key("run.drop_last", "dataloader_drop_last", "flag", False),
    Key("run.packing", "sample_packing", "flag", False),
)
LORA_KEYS = (Key("job.lora_rank", "lora_r", "count"), Key("job.lora_dropout", "lora_dropout", "number", 0.0))
LORA_KERNELS = ("lora_mlp_kernel", "lora_qkv_kernel", "lora_o_kernel")
LIGER_PLUGIN = "axolotl.integrations.liger.LigerPlugin"
LIGER_LAYERS = ("liger_rope", "liger_rms_norm", "liger_glu_activation")
LOSS_KEYS = {
    "in_place": "liger_cross_entropy",
    "chunked": "chunked_cross_entropy",
    "fused_linear": "liger_fused_linear_cross_entropy",
}
ATTENTION_FLAGS = {
    "eager_attention": "eager", "sdp_attention": "sdpa", "flash_attention": "flash_attention",
    "flex_attention": "flash_attention", "xformers_attention": "flash_attention", "sage_attention": "flash_attention",
}  # fmt: skip


def command(launch: Launch) -> str:
    return f"torchrun {torchrun_flags(launch)} -m axolotl.cli.train {FILENAME}"


def write(draft: Draft) -> str:
    job, layout, run = draft.job, draft.launch.layout, draft.launch.run
    draft.refuse_parallelism("pipeline_parallel_size")
    draft.allow("run.max_steps_per_epoch")
    dpo = job is not None and job.stage == "dpo"
    if dpo:
        draft.refuse_packing()
    dataset = {"path": f"{FILL_IN}_DATASET", "type": "chat_template.default" if dpo else "chat_template"}
    keys: dict[str, Any] = {"base_model": draft.model_name, "datasets": [dataset], "output_dir": "output"}
    keys |= write_keys(draft, KEYS) | {"sample_packing": draft.packed, "max_steps": run.max_steps}
    keys |= {"warmup_ratio": run.warmup_ratio} if draft.warmup_steps is None else {"warmup_steps": draft.warmup_steps}
    keys |= {"val_set_size": run.validation_fraction, "eval_batch_size": layout.per_device_eval_batch_size}
    if layout.per_device_eval_batch_size and not run.validation_fraction:
        keys["test_datasets"] = [{**dataset, "path": f"{FILL_IN}_EVALUATION_DATASET", "split": "train"}]
    keys["learning_rate"] = 2e-4 if job and job.method != "full" else 2e-5
    for size in ("tensor_parallel_size", "context_parallel_size"):
        keys[size] = getattr(layout, size) if getattr(layout, size) > 1 else None
    if job:
        keys |= _write_job(draft, job) | _write_kernels(job) | _write_layout(draft, job)
    return draft.header("Axolotl needs a learning_rate; this one is only a common choice.") + to_yaml(keys)


def _write_job(draft: Draft, job: Job) -> dict[str, Any]:
    draft.allow("job.task", "causal_lm")
    draft.allow("job.precision", "bf16_mixed", "bf16", "fp32", *["fp16_mixed"] * (job.method != "full"))
    sharded = draft.launch.layout.sharding != "ddp"
    if job.precision == "fp16_mixed" or (job.precision == "bf16_mixed" and not (sharded and job.method == "full")):
        draft.substitute("job.precision", "bf16", "16-bit weights with no fp32 copy")
    if job.precision == "bf16" and job.autocast is False:
        draft.substitute("job.autocast", True, "autocast")
    keys: dict[str, Any] = {
        "bf16": job.precision in ("bf16", "bf16_mixed"),
        "fp16": job.precision == "fp16_mixed",
        "optimizer": hugging_face.optimizer_name(draft),
        "rl": "dpo" if job.stage == "dpo" else None,
    }
    attention = hugging_face.name_of(job.attention, hugging_face.ATTENTION)
    if draft.release(TRAINER) >= FSDP2_ONLY:
        keys["attn_implementation"] = attention
    else:
        keys[str(hugging_face.name_of(job.attention, ATTENTION_FLAGS))] = True
    if job.method != "full":
        int8 = job.quantization == "int8"
        keys["adapter"] = "lora" if int8 else job.method
        keys |= write_keys(draft, LORA_KEYS) | {"lora_alpha": 2 * (job.lora_rank or 0)}
        if ALL_LINEAR[0] not in job.lora_targets:
            keys["lora_target_modules"] = list(job.lora_targets)
        elif job.quantize_experts:
            raise draft.cannot("job.quantize_experts", "Axolotl takes it only with lora_targets named one by one")
        else:
            keys["lora_target_linear"] = True
            draft.skip_experts()
        keys |= dict.fromkeys(LORA_KERNELS, False)  # they turn on unless told not to
    if job.method == "qlora":
        keys["load_in_8bit" if int8 else "load_in_4bit"] = True
        keys["bnb_config_kwargs"] = {"bnb_4bit_use_double_quant": False} if job.quantization == "nf4" else None
        keys["quantize_moe_experts"] = job.quantize_experts or None
    return keys


def _write_kernels(job: Job) -> dict[str, Any]:
    flags = [*LIGER_LAYERS] * (job.kernels == "fused") + ([LOSS_KEYS[job.loss]] if job.loss in LOSS_KEYS else [])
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
        keys |= {"deepspeed": deepspeed.FILENAME, "max_grad_norm": 1.0}
    elif layout.sharding == "ddp":
        draft.allow("layout.offload", "none")
    else:
        if job.stage == "dpo" and job.method == "qlora":
            raise draft.cannot("layout.sharding", "Axolotl runs DPO on a quantised model under DeepSpeed only")
        if job.optimizer == "adamw_8bit":
            keys["optimizer"] = "adamw_torch_8bit"  # bitsandbytes' fails under FSDP2
        keys |= fsdp.write_sync(draft) | {"fsdp_version": 2}
        keys["fsdp_config"] = {
            "offload_params": fsdp.offloads(draft),
            "reshard_after_forward": True,
            "auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
            "state_dict_type": "FULL_STATE_DICT",
        }
        shards, replicas = fsdp.mesh_sizes(draft)
        if shards != layout.gpu_count:
            keys |= {"dp_shard_size": shards, "dp_replicate_size": replicas}
    return keys


def read(source: Source, reading: Reading) -> None:
    reading.put("run.trainer", TRAINER, source, "trainer")
    reading.put("job.model", source.text("base_model"), source, "base_model")
    reading.take(source, KEYS)
    _read_run(source, reading)
    _read_adapter(source, reading)
    _read_precision(source, reading)
    _read_kernels(source, reading)
    _read_layout(source, reading)
    if (stage := source.text("rl")) in ("dpo", "ipo"):
        reading.put("job.stage", "dpo", source, "rl")
    elif stage:
        reading.skip(source, "rl", "adds")
        reading.steps_are_exact = False
    if stage and reading.of_file("run.packing"):
        raise source.would_fail("sample_packing", "does not work with rl; turn it off")
    reading.sort_leftovers(source, KNOWN)


def _read_run(source: Source, reading: Reading) -> None:
    if total := source.count("batch_size", least=0):
        if source.count("gradient_accumulation_steps"):
            raise source.would_fail("batch_size", "and gradient_accumulation_steps are both set; keep one")
        micro = source.count("micro_batch_size", least=1)
        if not micro:
            raise source.would_fail("batch_size", "needs micro_batch_size beside it")
        if "gradient_accumulation_steps" in source.tree or not _is_current(reading):
            reading.put("layout.gradient_accumulation_steps", total // micro, source, "batch_size")
        else:
            reading.warn("batch_size_unused", "Axolotl 0.21 ignores batch_size; set gradient_accumulation_steps.")
    if (max_steps := source.count("max_steps") or 0) > 0:
        reading.put("run.max_steps", max_steps, source, "max_steps")
    steps, ratio = source.count("warmup_steps"), source.number("warmup_ratio")
    if steps and ratio:
        raise source.would_fail("warmup_steps", "and warmup_ratio are both set; keep one")
    if steps is None:
        reading.put("run.warmup_ratio", ratio, source, "warmup_ratio")
    reading.put("run.warmup_steps", 2 if steps == 1 else steps, source, "warmup_steps")  # Axolotl makes 1 into 2
    held_out, tests = reading.take_held_out(source, "val_set_size"), source.raw("test_datasets")
    if held_out and tests:
        raise source.would_fail("val_set_size", "and test_datasets are both set; keep one")
    if held_out or tests:
        micro_batch = reading.get("layout.per_device_batch_size")
        reading.take(source, [Key("layout.per_device_eval_batch_size", "eval_batch_size", "count", micro_batch)])
    reading.take_named("job.optimizer", source, "optimizer", hugging_face.OPTIMIZERS, "adamw_fused")


def _read_adapter(source: Source, reading: Reading) -> None:
    adapter, four, eight = source.text("adapter"), source.flag("load_in_4bit"), source.flag("load_in_8bit")
    bits = "load_in_4bit" if four else "load_in_8bit"
    if (four or eight) and not adapter:
        raise source.would_fail(bits, "needs an adapter (lora or qlora); turn it off to train in full")
    if adapter == "qlora" and (eight or not four):
        raise source.would_fail("adapter", "is qlora, which needs load_in_4bit: true and not load_in_8bit")
    if adapter and adapter not in ("lora", "qlora"):
        reading.skip(source, "adapter", "either")
    reading.put("job.method", "qlora" if four or eight else "lora" if adapter else "full", source, "adapter")
    if four or eight:
        double = source.flag("bnb_config_kwargs.bnb_4bit_use_double_quant") is not False
        reading.put("job.quantization", "int8" if not four else "nf4_double" if double else "nf4", source, bits)
        reading.take(source, [Key("job.quantize_experts", "quantize_moe_experts", "flag")])
    if reading.get("job.method") == "full":
        for key in ("lora_modules_to_save", "lora_target_parameters", "peft_use_dora"):
            reading.ignore(source, key)
        return
    reading.take(source, LORA_KEYS)
    names = source.names("lora_target_modules")
    if source.flag("lora_target_linear"):
        reading.put("job.lora_targets", ALL_LINEAR, source, "lora_target_linear")
        reading.adapts_linear_layers_only = True
        if {"lm_head", "embed_tokens"} & set(names):
            reading.skip(source, "lora_target_modules", "adds")
    else:
        reading.take_targets(source, "lora_target_modules", names)


def _read_precision(source: Source, reading: Reading) -> None:
    """The weights are loaded in the same format that autocast uses."""
    bf16 = source.choice("bf16", {"auto": None, "full": True, **TRUTHS}, "auto, true or false")
    fp16, half = source.flag("fp16"), source.flag("float16")
    if bf16 is None:
        bf16 = reading.supports_bf16 and not fp16
        fp16 = not bf16 and fp16 is not False
    dtype: Dtype = "bf16" if source.flag("bfloat16") or bf16 else "fp16" if fp16 or half else "fp32"
    reading.weights = reading.compute = setting(dtype, source, "fp16" if dtype == "fp16" else "bf16")


def _read_kernels(source: Source, reading: Reading) -> None:
    for key, attention in ATTENTION_FLAGS.items():
        if source.flag(key):
            reading.put("job.attention", attention, source, key)
    hugging_face.read_attention(source, reading, "attn_implementation")

    plugins = {name.rpartition(".")[2] for name in source.names("plugins")}
    if plugins - PLUGINS:
        reading.skip(source, "plugins", "either")
    liger = "LigerPlugin" in plugins
    losses = {key: loss for loss, key in LOSS_KEYS.items() if source.flag(key) and (liger or "liger" not in key)}
    if source.flag("cut_cross_entropy") is not False and "CutCrossEntropyPlugin" in plugins:
        losses["plugins"] = "fused_linear"
    for key, loss in losses.items():
        reading.put("job.loss", loss, source, key)

    # LoRA's kernels fuse the MLP and keep no fp32 copies, which saves at least what Liger's layers do.
    flags = [source.flag(key) for key in LORA_KERNELS]
    unasked = flags == [None] * 3 and not (source.text("rl") or source.flag("trust_remote_code"))
    adapters = reading.get("job.method") != "full" and reading.get("job.quantization") != "int8"
    if source.choice("torch_compile", {"auto": True, **TRUTHS}, "auto, true or false"):
        reading.put("job.kernels", "compiled", source, "torch_compile")
    elif liger and source.flag("liger_rms_norm") and source.flag(source.first("liger_glu_activation", "liger_swiglu")):
        reading.put("job.kernels", "fused", source, "liger_rms_norm")
    elif adapters and (flags[0] or unasked):
        reading.put("job.kernels", "fused", source, LORA_KERNELS[0])
        reading.assumptions.append("Axolotl's LoRA kernels are on, and count as fused kernels.")


def _read_layout(source: Source, reading: Reading) -> None:
    offloaders = dict.fromkeys(("offload", "offload_disk", "unsloth", "legacy", "disk", "hidden_states"), "offload")
    mode = source.choice("gradient_checkpointing", {**TRUTHS, **offloaders}, "true, false, offload or offload_disk")
    reading.put("layout.gradient_checkpointing", bool(mode), source, "gradient_checkpointing")
    if mode == "offload":
        reading.put("layout.checkpoint_policy", "offload", source, "gradient_checkpointing")
    if source.choice("activation_offloading", {**TRUTHS, **offloaders}, "true, false, legacy, disk or hidden_states"):
        if not mode:
            raise source.would_fail("activation_offloading", "needs gradient_checkpointing: true")
        reading.put("layout.checkpoint_policy", "offload", source, "activation_offloading")

    context_key = source.first("context_parallel_size", "sequence_parallel_degree")
    reading.put("layout.context_parallel_size", source.count(context_key) or 1, source, context_key)
    reading.put(
        "layout.tensor_parallel_size", source.count("tensor_parallel_size") or 1, source, "tensor_parallel_size"
    )
    deepspeed.read_reference(source, reading, "deepspeed")
    key = "fsdp" if source.peek("fsdp") else "fsdp_config"
    if source.peek(key) and source.peek("deepspeed"):
        raise source.would_fail("deepspeed", f"and {key} are both set; keep one")
    if source.peek("fsdp"):
        _refuse_if_current(source, reading, "fsdp", "is a list of FSDP1 options; use fsdp_config alone")
    elif source.peek(key) and source.peek("optimizer") in ("adamw_8bit", "adamw_bnb_8bit"):
        _refuse_if_current(source, reading, "optimizer", "is bitsandbytes', which fails in FSDP2; use adamw_torch_8bit")
    if not fsdp.read_trainer_keys(source, reading) and source.peek("fsdp_config"):
        fsdp.read_config(source, reading)
    fsdp.take_mesh(source, reading, "dp_shard_size", "dp_replicate_size")


def _is_current(reading: Reading) -> bool:
    return release(reading.request.get("run.trainer_version")) >= FSDP2_ONLY


def _refuse_if_current(source: Source, reading: Reading, key: str, problem: str) -> None:
    """Many files in use are for earlier releases, so one is refused only when the request names a later one."""
    if _is_current(reading) and "run.trainer_version" in reading.request:
        raise source.would_fail(key, problem)
    if _is_current(reading):
        reading.warn("older_keys", f"{key} {problem}. Axolotl 0.21 refuses it; it was read as earlier releases do.")
