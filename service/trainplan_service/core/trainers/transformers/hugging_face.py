"""The keys of transformers' Trainer and of model loading, which several formats share."""

from typing import Any

from trainplan_service.core.configs.reading.reading import Dtype, Key, Reading, effects, setting, write_keys
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import NEWEST, ZERO_STAGES, Draft
from trainplan_service.core.launchers import deepspeed, fsdp
from trainplan_service.core.schema.job import Job

# The releases of transformers in which a key first works.
RATIO_IN_WARMUP_STEPS = (5, 0)
CHECKPOINT_OPTIONS = {"selective": (5, 16), "offload": (5, 17)}
ACTIVATION_CHECKPOINTING = (5, 23)
DTYPE = (4, 56)
LIGER_CONFIG = (4, 53)

BATCH_KEYS = (
    Key("layout.per_device_batch_size", "per_device_train_batch_size", "count", 8),
    Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count", 1),
    Key("run.drop_last", "dataloader_drop_last", "flag", False),
)
# In these two tables, the first name of a value is the one written.
OPTIMIZERS = {
    "adamw_torch_fused": "adamw_fused", "adamw_apex_fused": "adamw_fused",
    "adamw_torch": "adamw_foreach", "adamw_hf": "adamw_foreach",
    "adamw_bnb_8bit": "adamw_8bit", "adamw_8bit": "adamw_8bit", "adamw_torch_8bit": "adamw_8bit",
    "ao_adamw_8bit": "adamw_8bit", "ao_adamw_fp8": "adamw_8bit",
    "adamw_torch_4bit": "adamw_4bit", "ao_adamw_4bit": "adamw_4bit",
    "paged_adamw_8bit": "paged_adamw_8bit", "paged_adamw_32bit": "paged_adamw_32bit",
    "adafactor": "adafactor", "sgd": "sgd",
}  # fmt: skip
ATTENTION = {
    "sdpa": "sdpa", "eager": "eager", "flash_attention_2": "flash_attention", "flash_attention_3": "flash_attention",
    "flash_attention_4": "flash_attention", "flash_attention_torch": "flash_attention",
    "kernels-community/flash-attn": "flash_attention", "kernels-community/flash-attn2": "flash_attention",
    "kernels-community/flash-attn3": "flash_attention", "kernels-community/vllm-flash-attn3": "flash_attention",
    # These keep no scores either.
    "flex_attention": "flash_attention", "xformers": "flash_attention", "varlen": "flash_attention",
    "sage": "flash_attention",
}  # fmt: skip
DTYPES: dict[str, Dtype] = {
    "float32": "fp32", "bfloat16": "bf16", "float16": "fp16", "auto": "auto",
    "fp32": "fp32", "bf16": "bf16", "fp16": "fp16", "float": "fp32", "half": "fp16",
}  # fmt: skip
KNOWN = effects(
    harmless="""
        output_dir overwrite_output_dir learning_rate lr_scheduler_type lr_scheduler_kwargs weight_decay adam_*
        max_grad_norm average_tokens_across_devices tf32 bf16_full_eval fp16_full_eval fp16_opt_level fp16_backend
        half_precision_backend torch_compile_mode neftune_noise_alpha torch_empty_cache_steps logging_* log_* save_*
        hub_* push_to_hub* trackio_* wandb_* disable_tqdm report_to run_name project include_* eval_steps eval_delay
        eval_on_start eval_do_concat_batches eval_use_gather_object eval_accumulation_steps batch_eval_metrics
        per_device_eval_batch_size prediction_loss_only enable_jit_checkpoint load_best_model_at_end
        metric_for_best_model greater_is_better ignore_data_skip restore_callback_states_from_checkpoint
        full_determinism seed data_seed dataloader_* remove_unused_columns label_names group_by_length
        train_sampling_strategy length_column_name sortish_sampler ddp_* debug skip_memory_metrics do_train do_eval
        do_predict resume_from_checkpoint local_rank ray_scope generation_* liger_kernel_config* num_train_epochs
        gradient_checkpointing_kwargs* activation_checkpointing_kwargs* fsdp fsdp_config fsdp_min_num_params
        fsdp_transformer_layer_cls_to_wrap accelerator_config.* past_index tpu_* jit_mode_eval _n_gpu
    """,
    adds="label_smoothing_factor use_cache predict_with_generate",
    saves="auto_find_batch_size optim_target_modules",
    either="optim_args parallelism_config use_cpu no_cuda use_mps_device use_ipex mp_parameters",
)


def name_of(value: object, names: dict[str, Any]) -> str | None:
    return next((name for name, each in names.items() if each == value), None)


def optimizer_name(draft: Draft) -> str:
    name = name_of(draft.value("job.optimizer"), OPTIMIZERS)
    if name is None:
        raise draft.cannot("job.optimizer")
    return name


def load_dtype(job: Job) -> str:
    return "bfloat16" if job.precision == "bf16" else "float32"


def write_batch(draft: Draft, release: tuple[int, int]) -> dict[str, Any]:
    """The batch and the length of the run."""
    run = draft.launch.run
    draft.refuse_parallelism()
    if run.max_steps_per_epoch:
        raise draft.cannot("run.max_steps_per_epoch")
    keys = write_keys(draft, BATCH_KEYS)
    if run.max_steps:
        keys["max_steps"] = run.max_steps
    else:
        keys["num_train_epochs"] = run.epochs or 1
    if draft.warmup_steps is not None:
        keys["warmup_steps"] = draft.warmup_steps
    elif release < RATIO_IN_WARMUP_STEPS:
        keys["warmup_ratio"] = run.warmup_ratio
    elif run.warmup_ratio == 1:
        raise draft.cannot("run.warmup_ratio", "give the dataset's size, so that it can be written in steps")
    else:
        keys["warmup_steps"] = run.warmup_ratio
    return keys


def write_training(draft: Draft, job: Job, release: tuple[int, int]) -> dict[str, Any]:
    """Precision, optimizer, evaluation and sharding."""
    layout = draft.launch.layout
    if job.autocast is False and layout.sharding in ZERO_STAGES:
        draft.substitute("job.autocast", True, "bf16=True, which DeepSpeed takes its number format from,")
    keys: dict[str, Any] = {
        "bf16": job.precision == "bf16_mixed" or bool(job.autocast) or "job.autocast" in draft.substitutes,
        "fp16": job.precision == "fp16_mixed",
        "optim": optimizer_name(draft),
        "torch_compile": job.kernels == "compiled",
    }
    if layout.per_device_eval_batch_size:
        keys |= {"eval_strategy": "epoch", "per_device_eval_batch_size": layout.per_device_eval_batch_size}
    if layout.sharding in ZERO_STAGES:
        keys["deepspeed"] = deepspeed.FILENAME
    elif layout.sharding == "ddp":
        draft.allow("layout.offload", "none")
        if layout.gpu_count > 1:
            keys["ddp_find_unused_parameters"] = False
    else:
        keys |= fsdp.write_trainer_keys(draft, release) | fsdp.write_sync(draft)
    return keys


def write_checkpointing(draft: Draft, release: tuple[int, int]) -> dict[str, Any]:
    layout = draft.launch.layout
    key = "activation_checkpointing" if release >= ACTIVATION_CHECKPOINTING else "gradient_checkpointing"
    if not layout.gradient_checkpointing:
        return {key: False}
    options: dict[str, Any] = {"use_reentrant": False}
    if layout.checkpoint_policy == "selective":
        if release >= CHECKPOINT_OPTIONS["selective"]:
            options["every_n_layers"] = 2
        else:
            draft.substitute("layout.checkpoint_policy", "full")
    elif layout.checkpoint_policy == "offload":
        if release < CHECKPOINT_OPTIONS["offload"]:
            raise draft.cannot("layout.checkpoint_policy", "it needs transformers 5.17 or later")
        options["offload"] = True
    return {key: True, f"{key}_kwargs": options}


def read_trainer(source: Source, reading: Reading, *, bf16_by_default: bool = False) -> None:
    """Trainer's keys, less checkpointing and the loss, whose defaults differ among the trainers built on it."""
    reading.put("run.trainer", "transformers", source, "trainer")
    reading.take(source, BATCH_KEYS)
    max_steps = source.count("max_steps")
    if max_steps is not None and max_steps >= 0:
        reading.put("run.max_steps", max_steps, source, "max_steps")
    if source.peek("num_train_epochs") is not None or reading.get("run.max_steps") is None:
        reading.take(source, [Key("run.epochs", "num_train_epochs", "number", 3.0)])
    _read_warmup(source, reading)

    bf16, fp16 = source.flag("bf16"), source.flag("fp16")
    if bf16 and fp16:
        raise source.would_fail("bf16", "and fp16 are both true; keep one")
    if bf16 is None:
        bf16 = bf16_by_default and not fp16
    reading.compute = setting("fp16" if fp16 else "bf16" if bf16 else "fp32", source, "fp16" if fp16 else "bf16")
    adafactor = source.flag("adafactor")
    reading.take_named("job.optimizer", source, "optim", OPTIMIZERS, "adafactor" if adafactor else "adamw_fused")
    if source.flag("torch_compile") or source.text("torch_compile_backend"):
        reading.put("job.kernels", "compiled", source, source.first("torch_compile", "torch_compile_backend"))

    strategies = {"no": False, "false": False, "steps": True, "epoch": True}  # YAML reads a bare no as false
    if source.choice(source.first("eval_strategy", "evaluation_strategy"), strategies) or source.flag("do_eval"):
        reading.take(source, [Key("layout.per_device_eval_batch_size", "per_device_eval_batch_size", "count", 8)])
    if isinstance(source.peek("accelerator_config"), dict) and source.flag("accelerator_config.split_batches"):
        reading.skip(source, "accelerator_config.split_batches", "saves")
        reading.steps_are_exact = False
    if fsdp.read_trainer_keys(source, reading) and source.peek("deepspeed"):
        raise source.would_fail("deepspeed", "and fsdp are both set; keep one")
    deepspeed.read_reference(source, reading, "deepspeed")


def _read_warmup(source: Source, reading: Reading) -> None:
    steps, ratio = source.number("warmup_steps"), source.number("warmup_ratio")
    if steps and 0 < steps < 1:
        reading.put("run.warmup_ratio", steps, source, "warmup_steps")
    elif steps or (steps is not None and not ratio):
        reading.put("run.warmup_steps", int(steps), source, "warmup_steps")
        if ratio:
            reading.warn("two_warmups", "warmup_steps and warmup_ratio are both set; the steps count, as in 4.x.")
    else:
        reading.put("run.warmup_ratio", ratio, source, "warmup_ratio")


def read_checkpointing(source: Source, reading: Reading, *, default: bool) -> None:
    key = source.first("activation_checkpointing", "gradient_checkpointing")
    if not reading.of_file("layout.gradient_checkpointing"):  # FSDP's own may be on
        reading.take(source, [Key("layout.gradient_checkpointing", key, "flag", default)])
    for options in ("gradient_checkpointing_kwargs", "activation_checkpointing_kwargs"):
        if isinstance(source.peek(options), dict) and reading.get("layout.gradient_checkpointing"):
            every = source.count(f"{options}.every_n_layers", least=1) or 1
            offload = source.flag(f"{options}.offload")
            if every > 1:
                reading.put("layout.checkpoint_policy", "selective", source, f"{options}.every_n_layers")
                if every > 2:
                    reading.skip(source, f"{options}.every_n_layers", "adds")
                if offload:
                    reading.skip(source, f"{options}.offload", "saves")
            elif offload:
                reading.put("layout.checkpoint_policy", "offload", source, f"{options}.offload")


def read_liger(source: Source, reading: Reading) -> None:
    """Liger's layers are on unless liger_kernel_config turns them off, and so is its fused linear loss."""
    if not source.flag(key := source.first("use_liger_kernel", "use_liger")):
        return
    if source.flag("liger_kernel_config.rms_norm") is not False:
        reading.put("job.kernels", "fused", source, key)
    if source.flag("liger_kernel_config.cross_entropy"):
        reading.put("job.loss", "in_place", source, "liger_kernel_config.cross_entropy")
    elif source.flag("liger_kernel_config.fused_linear_cross_entropy") is not False:
        reading.put("job.loss", "fused_linear", source, key)


def write_liger(draft: Draft, job: Job, release: tuple[int, int] = NEWEST) -> dict[str, Any]:
    layers = job.kernels == "fused"
    if not layers and job.loss == "standard":
        return {"use_liger_kernel": False}
    if job.loss == "chunked":
        draft.substitute("job.loss", "fused_linear")
    linear = job.loss in ("fused_linear", "chunked")
    if layers and linear:
        return {"use_liger_kernel": True}
    if release < LIGER_CONFIG:
        raise draft.cannot("job.loss", "before transformers 4.53, Liger's layers and fused_linear come together")
    options = {"cross_entropy": job.loss == "in_place", "fused_linear_cross_entropy": linear}
    if not layers:
        options |= dict.fromkeys(("rope", "rms_norm", "layer_norm", "swiglu", "geglu"), False)
    return {"use_liger_kernel": True, "liger_kernel_config": options}


def read_dtype(source: Source, reading: Reading, *keys: str, default: Dtype | None) -> None:
    key = source.first(*keys)
    names = DTYPES | {f"torch.{name}": dtype for name, dtype in DTYPES.items()}
    if dtype := source.choice(key, names, "float32, bfloat16, float16 or auto") or default:
        reading.weights = setting(dtype, source, key)


def read_attention(source: Source, reading: Reading, key: str) -> None:
    if source.peek(key) is not None:
        reading.take_named("job.attention", source, key, ATTENTION, "sdpa")
