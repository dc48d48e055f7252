"""Read Axolotl's YAML."""

from typing import Any

from trainplan_service.core.batch.releases import parse_release
from trainplan_service.core.configs.keys import ALL_LINEAR, Key
from trainplan_service.core.configs.reading.evidence import Evidence, by_own_keys
from trainplan_service.core.configs.reading.reading import Reading, setting
from trainplan_service.core.configs.reading.source import TRUTHS, Source
from trainplan_service.core.launchers.deepspeed import read as read_deepspeed
from trainplan_service.core.launchers.fsdp import read as read_fsdp
from trainplan_service.core.trainers.axolotl import STAGES, TRAINER
from trainplan_service.core.trainers.axolotl.keys import (
    ATTENTION_FLAGS,
    FSDP2_ONLY,
    KEYS,
    LORA_KERNELS,
    LORA_KEYS,
    LOSS_KEYS,
)
from trainplan_service.core.trainers.axolotl.other_keys import OTHER_KEYS, PLUGINS
from trainplan_service.core.trainers.transformers import keys as transformers_keys
from trainplan_service.core.trainers.transformers import read_arguments

OWN_KEYS = {
    "base_model", "sequence_len", "sample_packing", "val_set_size", "lora_target_linear", "num_epochs",
}  # fmt: skip


def recognize(tree: dict[str, Any]) -> Evidence:
    return Evidence.OWN_MODEL_KEY if "base_model" in tree else by_own_keys(tree, OWN_KEYS)


def read(source: Source, reading: Reading) -> None:
    reading.set_field("run.trainer", TRAINER.name, source, "trainer")
    reading.set_field("job.model", source.text("base_model"), source, "base_model")
    reading.read_keys(source, KEYS)
    _read_run(source, reading)
    _read_adapter(source, reading)
    _read_precision(source, reading)
    _read_kernels(source, reading)
    _read_layout(source, reading)
    _read_stage(source, reading)
    reading.classify_unread_keys(source, OTHER_KEYS)


def _read_stage(source: Source, reading: Reading) -> None:
    rl = source.text("rl")
    if not rl:
        return
    if stage := next((name for name, each in STAGES.items() if rl in each.rl_values), None):
        reading.set_field("job.stage", stage, source, "rl")
    else:
        reading.mark_unmodeled(source, "rl", "adds")
        reading.steps_are_exact = False
    if reading.file_value("run.packing"):
        raise source.would_fail("sample_packing", "does not work with rl; turn it off")


def _read_run(source: Source, reading: Reading) -> None:
    if total := source.count("batch_size", least=0):
        if source.count("gradient_accumulation_steps"):
            raise source.would_fail("batch_size", "and gradient_accumulation_steps are both set; keep one")
        micro = source.count("micro_batch_size", least=1)
        if not micro:
            raise source.would_fail("batch_size", "needs micro_batch_size beside it")
        if "gradient_accumulation_steps" in source.tree or not _is_current(reading):
            reading.set_field("layout.gradient_accumulation_steps", total // micro, source, "batch_size")
        else:
            reading.warn("batch_size_unused", "Axolotl 0.21 ignores batch_size; set gradient_accumulation_steps.")
    if (max_steps := source.count("max_steps") or 0) > 0:
        reading.set_field("run.max_steps", max_steps, source, "max_steps")
    steps, ratio = source.count("warmup_steps"), source.number("warmup_ratio")
    if steps and ratio:
        raise source.would_fail("warmup_steps", "and warmup_ratio are both set; keep one")
    if steps is None:
        reading.set_field("run.warmup_ratio", ratio, source, "warmup_ratio")
    reading.set_field("run.warmup_steps", 2 if steps == 1 else steps, source, "warmup_steps")  # Axolotl turns 1 into 2.
    held_out, tests = reading.read_validation_split(source, "val_set_size"), source.raw("test_datasets")
    if held_out and tests:
        raise source.would_fail("val_set_size", "and test_datasets are both set; keep one")
    if held_out or tests:
        micro_batch = reading.value("layout.per_device_batch_size")
        reading.read_keys(
            source, [Key("layout.per_device_eval_batch_size", "eval_batch_size", "count", default=micro_batch)]
        )
    reading.read_open_choice("job.optimizer", source, "optimizer", transformers_keys.OPTIMIZERS, "adamw_fused")


def _read_adapter(source: Source, reading: Reading) -> None:
    adapter, four, eight = source.text("adapter"), source.flag("load_in_4bit"), source.flag("load_in_8bit")
    bits = "load_in_4bit" if four else "load_in_8bit"
    if (four or eight) and not adapter:
        raise source.would_fail(bits, "needs an adapter (lora or qlora); turn it off to train in full")
    if adapter == "qlora" and (eight or not four):
        raise source.would_fail("adapter", "is qlora, which needs load_in_4bit: true and not load_in_8bit")
    if adapter and adapter not in ("lora", "qlora"):
        reading.mark_unmodeled(source, "adapter", "either")
    reading.set_field("job.method", "lora" if adapter else "full", source, "adapter")
    if four or eight:
        reading.set_field("job.method", "qlora", source, "adapter")
        double = source.flag("bnb_config_kwargs.bnb_4bit_use_double_quant") is not False
        quantization = read_arguments.quantization(four_bit=bool(four), double=double)
        reading.set_field("job.quantization", quantization, source, bits)
        reading.read_keys(source, [Key("job.quantize_experts", "quantize_moe_experts", "flag")])
    if reading.value("job.method") == "full":
        for key in ("lora_modules_to_save", "lora_target_parameters", "peft_use_dora"):
            reading.mark_harmless(source, key)
        return
    reading.read_keys(source, LORA_KEYS)
    names = source.names("lora_target_modules")
    if source.flag("lora_target_linear"):
        reading.set_field("job.lora_targets", (ALL_LINEAR,), source, "lora_target_linear")
        reading.adapts_linear_layers_only = True
        if {"lm_head", "embed_tokens"} & set(names):
            reading.mark_unmodeled(source, "lora_target_modules", "adds")
    else:
        reading.read_lora_targets(source, "lora_target_modules", names)


def _read_precision(source: Source, reading: Reading) -> None:
    """The weights are loaded in the same format that autocast uses."""
    bf16 = source.choice("bf16", {"auto": None, "full": True, **TRUTHS}, "auto, true or false")
    fp16, half = source.flag("fp16"), source.flag("float16")
    if bf16 is None:
        bf16 = reading.supports_bf16 and not fp16
        fp16 = not bf16 and fp16 is not False
    if source.flag("bfloat16") or bf16:
        reading.weights = setting("bf16", source, "bf16")
    elif fp16 or half:
        reading.weights = setting("fp16", source, "fp16")
    else:
        reading.weights = setting("fp32", source, "bf16")
    reading.compute = reading.weights


def _read_kernels(source: Source, reading: Reading) -> None:
    for key, attention in ATTENTION_FLAGS.items():
        if source.flag(key):
            reading.set_field("job.attention", attention, source, key)
    read_arguments.read_attention(source, reading, "attn_implementation")

    plugins = {name.rpartition(".")[2] for name in source.names("plugins")}
    if plugins - PLUGINS:
        reading.mark_unmodeled(source, "plugins", "either")
    liger = "LigerPlugin" in plugins
    losses = {key: loss for loss, key in LOSS_KEYS.items() if source.flag(key) and (liger or "liger" not in key)}
    if source.flag("cut_cross_entropy") is not False and "CutCrossEntropyPlugin" in plugins:
        losses["plugins"] = "fused_linear"
    for key, loss in losses.items():
        reading.set_field("job.loss", loss, source, key)

    # LoRA's kernels fuse the MLP and keep no fp32 copies, which saves at least what Liger's layers do.
    flags = {key: source.flag(key) for key in LORA_KERNELS}
    unset = all(flag is None for flag in flags.values())
    on_by_default = unset and not (source.text("rl") or source.flag("trust_remote_code"))
    adapters = reading.value("job.method") != "full" and reading.value("job.quantization") != "int8"
    if source.choice("torch_compile", {"auto": True, **TRUTHS}, "auto, true or false"):
        reading.set_field("job.kernels", "compiled", source, "torch_compile")
    elif liger and source.flag("liger_rms_norm") and source.flag(source.first("liger_glu_activation", "liger_swiglu")):
        reading.set_field("job.kernels", "fused", source, "liger_rms_norm")
    elif adapters and (flags["lora_mlp_kernel"] or on_by_default):
        reading.set_field("job.kernels", "fused", source, "lora_mlp_kernel")
        reading.assumptions.append("Axolotl's LoRA kernels are on, and count as fused kernels.")


def _read_layout(source: Source, reading: Reading) -> None:
    offloaders = dict.fromkeys(("offload", "offload_disk", "unsloth", "legacy", "disk", "hidden_states"), "offload")
    mode = source.choice("gradient_checkpointing", {**TRUTHS, **offloaders}, "true, false, offload or offload_disk")
    reading.set_field("layout.gradient_checkpointing", bool(mode), source, "gradient_checkpointing")
    if mode == "offload":
        reading.set_field("layout.checkpoint_policy", "offload", source, "gradient_checkpointing")
    if source.choice("activation_offloading", {**TRUTHS, **offloaders}, "true, false, legacy, disk or hidden_states"):
        if not mode:
            raise source.would_fail("activation_offloading", "needs gradient_checkpointing: true")
        reading.set_field("layout.checkpoint_policy", "offload", source, "activation_offloading")

    context_key = source.first("context_parallel_size", "sequence_parallel_degree")
    reading.set_field("layout.context_parallel_size", source.count(context_key) or 1, source, context_key)
    reading.set_field(
        "layout.tensor_parallel_size", source.count("tensor_parallel_size") or 1, source, "tensor_parallel_size"
    )
    read_deepspeed.read_reference(source, reading, "deepspeed")
    key = "fsdp" if source.peek("fsdp") else "fsdp_config"
    if source.peek(key) and source.peek("deepspeed"):
        raise source.would_fail("deepspeed", f"and {key} are both set; keep one")
    if source.peek("fsdp"):
        _refuse_if_current(source, reading, "fsdp", "is a list of FSDP1 options; use fsdp_config alone")
    elif source.peek(key) and source.peek("optimizer") in ("adamw_8bit", "adamw_bnb_8bit"):
        _refuse_if_current(source, reading, "optimizer", "is bitsandbytes', which fails in FSDP2; use adamw_torch_8bit")
    if not read_fsdp.read_trainer_keys(source, reading) and source.peek("fsdp_config"):
        read_fsdp.read_config(source, reading)
    read_fsdp.read_mesh(source, reading, "dp_shard_size", "dp_replicate_size")


def _is_current(reading: Reading) -> bool:
    return parse_release(reading.request.get("run.trainer_version")) >= FSDP2_ONLY


def _refuse_if_current(source: Source, reading: Reading, key: str, problem: str) -> None:
    """Many files in use are for earlier releases, so one is refused only when the request names a later one."""
    if _is_current(reading) and "run.trainer_version" in reading.request:
        raise source.would_fail(key, problem)
    if _is_current(reading):
        reading.warn("older_keys", f"{key} {problem}. Axolotl 0.21 refuses it; it was read as earlier releases do.")
