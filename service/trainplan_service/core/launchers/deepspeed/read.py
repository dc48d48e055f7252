"""Read DeepSpeed's JSON, as a file of its own or inside a trainer's."""

from typing import Any

from trainplan_service.core.configs.keys import Key
from trainplan_service.core.configs.reading.evidence import Evidence, by_own_keys, has_trainer_keys
from trainplan_service.core.configs.reading.reading import Reading, effects, setting
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.launchers.deepspeed import ZERO_STAGES
from trainplan_service.core.launchers.deepspeed.keys import ACCUMULATION, BUCKET_ELEMENTS, MICRO

OWN_KEYS = {
    "zero_optimization", "train_micro_batch_size_per_gpu", "train_batch_size", "gradient_clipping",
    "steps_per_print",
}  # fmt: skip
SHARDINGS = {"0": "ddp"} | {str(stage): sharding for sharding, stage in ZERO_STAGES.items()}
OFFLOAD_DEVICES = {"cpu": True, "nvme": True, "none": False}
OPTIMIZERS = dict.fromkeys(("adam", "adamw", "fusedadam", "cpuadam"), "adamw_fused")
DEFAULT_BUCKET_ELEMENTS = 5 * 10**8
BYTES_PER_BUCKET_ELEMENT = 2
LEAST_WARMUP_STEPS = 2
ZERO_HARMLESS = """
    allgather_partitions allgather_bucket_size reduce_bucket_size overlap_comm reduce_scatter contiguous_gradients
    sub_group_size stage3_* gather_16bit_weights_on_model_save round_robin_gradients memory_efficient_linear
    ignore_unused_parameters load_from_fp32_weights elastic_checkpoint offload_optimizer* offload_param* cpu_offload*
    max_live_parameters max_reuse_distance prefetch_bucket_size param_persistence_threshold use_multi_rank_bucket*
    zero_quantized_gradients log_trace_cache_warnings
"""
OTHER_KEYS = effects(
    harmless="""
        gradient_clipping steps_per_print wall_clock_breakdown memory_breakdown dump_state prescale_gradients
        gradient_predivide_factor zero_allow_untested_optimizer zero_force_ds_cpu_optimizer tensorboard wandb comet
        csv_monitor monitor_config flops_profiler comms_logger checkpoint aio communication_data_type fp16.* bf16.*
        bfloat16.* optimizer.* scheduler.* activation_checkpointing tensor_parallel.* data_types.* seed
    """
    + " ".join(f"zero_optimization.{key}" for key in ZERO_HARMLESS.split()),
    adds="zero_optimization.mics_shard_size hybrid_engine",
    either="amp torch_autocast compile compression_training pipeline zero_optimization.zero_quantized_weights",
)


def recognize(tree: dict[str, Any]) -> Evidence:
    if not has_trainer_keys(tree) and any(isinstance(tree.get(key), dict) for key in ("bf16", "fp16")):
        return Evidence.OWN_BLOCK
    return by_own_keys(tree, OWN_KEYS)


def read_reference(source: Source, reading: Reading, key: str) -> None:
    """A trainer's key that holds DeepSpeed's settings, or the path of a file with them."""
    value = source.raw(key)
    if isinstance(value, dict) and value:
        reading.inline_deepspeed = Source(value, label=f"{source.label}{key}.")
    elif value and source.text(key):
        reading.named_files["deepspeed"] = source.label + key


def read(source: Source, reading: Reading) -> None:
    source.unset = ("", "auto")
    source.refuse_duplicates("DeepSpeed")
    if size := source.count(key := "tensor_parallel.autotp_size"):
        reading.set_field("layout.tensor_parallel_size", size, source, key)
    _read_batch(source, reading)
    _read_precision(source, reading)
    _read_zero(source, reading)
    if source.peek("optimizer.type") is not None:
        reading.read_open_choice("job.optimizer", source, "optimizer.type", OPTIMIZERS, "adamw_fused")
    if (warmup := source.count(key := "scheduler.params.warmup_num_steps", least=0)) is not None:
        reading.settings.pop("run.warmup_ratio", None)
        reading.set_field("run.warmup_steps", max(warmup, LEAST_WARMUP_STEPS), source, key)
    if source.text(key := "data_types.grad_accum_dtype") == "fp32":
        reading.mark_unmodeled(source, key, "adds")
    reading.classify_unread_keys(source, OTHER_KEYS)


def _read_batch(source: Source, reading: Reading) -> None:
    """Any two of the three batch keys give the third. The trainer's file, or else the request, fills in the rest."""
    total = source.count("train_batch_size", least=1)
    micro, accumulation = source.count(MICRO.name, least=1), source.count(ACCUMULATION.name, least=1)
    has_trainer = MICRO.path in reading.settings
    _set_over_trainer(source, reading, MICRO, micro)
    _set_over_trainer(source, reading, ACCUMULATION, accumulation)
    if total is None:
        return
    if has_trainer or not (micro or accumulation):
        micro = micro or reading.value(MICRO.path)
        accumulation = accumulation or reading.value(ACCUMULATION.path)
    _solve_batch(source, reading, total, micro, accumulation)


def _set_over_trainer(source: Source, reading: Reading, key: Key, value: int | None) -> None:
    trainers = reading.settings.get(key.path)
    if value and trainers and trainers.value != value and key.path not in reading.request:
        problem = f'is {value}, but {trainers.key} is {trainers.value}; make them agree, or write "auto"'
        if trainers.in_file:
            raise source.would_fail(key.name, problem)
        reading.warn("batch_keys_disagree", f"{source.label}{key.name} {problem}. DeepSpeed's value counts here.")
    reading.set_field(key.path, value, source, key.name)


def _solve_batch(source: Source, reading: Reading, total: int, micro: int | None, steps: int | None) -> None:
    """DeepSpeed finds a missing factor by floor division, and then asserts that total = micro x steps x ranks."""
    if micro and steps and total % (micro * steps) == 0 and not reading.value("layout.gpu_count"):
        gpus = total // (micro * steps) * reading.gpus_per_example
        reading.set_field("layout.gpu_count", gpus, source, "train_batch_size")
    ranks = max((reading.value("layout.gpu_count") or 1) // reading.gpus_per_example, 1)
    micro = micro or max(total // (ranks * (steps or 1)), 1)
    steps = steps or max(total // (ranks * micro), 1)
    if micro * steps * ranks != total:
        problem = f"is {total:,}, but {MICRO.name} x {ACCUMULATION.name} x GPUs is {micro:,} x {steps:,} x {ranks:,}"
        if MICRO.path not in reading.request and ACCUMULATION.path not in reading.request:
            raise source.would_fail("train_batch_size", problem)
        reading.warn("batch_keys_disagree", f"{source.label}train_batch_size {problem}; DeepSpeed will refuse that.")
    for key, value in ((MICRO, micro), (ACCUMULATION, steps)):
        if key.path not in reading.settings:
            reading.set_field(key.path, value, source, "train_batch_size")


def _read_precision(source: Source, reading: Reading) -> None:
    keys = {"bf16": source.first("bf16.enabled", "bfloat16.enabled"), "fp16": "fp16.enabled"}
    enabled = [dtype for dtype, key in keys.items() if source.flag(key)]
    if len(enabled) > 1:
        raise source.would_fail(keys["bf16"], "and fp16.enabled are both true; keep one")
    blocks = (source.peek(name) or {} for name in ("bf16", "bfloat16", "fp16"))
    if enabled:
        reading.compute = setting(enabled[0], source, keys[enabled[0]])
    elif reading.compute is None and not any(block.get("enabled") == "auto" for block in blocks):
        reading.compute = setting("fp32", source, keys["bf16"])


def _read_zero(source: Source, reading: Reading) -> None:
    if isinstance(source.peek("zero_optimization"), bool):  # This is the oldest spelling of stage 1.
        sharding = "zero1" if source.flag("zero_optimization") else "ddp"
        reading.set_field("layout.sharding", sharding, source, "zero_optimization")
        return
    stage = "zero_optimization.stage"
    reading.set_field("layout.sharding", source.choice(stage, SHARDINGS) or "ddp", source, stage)
    read_offload(
        source, reading, "zero_optimization.offload_optimizer.device", "zero_optimization.offload_param.device"
    )
    if source.flag(key := "zero_optimization.cpu_offload") and reading.file_value("layout.offload") == "none":
        reading.set_field("layout.offload", "optimizer", source, key)
    if (source.count(key := "zero_optimization.zero_hpz_partition_size") or 1) > 1:
        reading.mark_unmodeled(source, key, "adds")
    if (source.number(key := "zero_optimization.offload_optimizer.ratio") or 1) < 1:
        reading.mark_unmodeled(source, key, "adds")
    if reading.value("layout.sharding") in ZERO_STAGES:
        # transformers fills an "auto" reduce bucket in with the square of the hidden size.
        automatic = (source.peek("zero_optimization") or {}).get("reduce_bucket_size") == "auto"
        sizes = [source.number("zero_optimization.reduce_bucket_size") or (0 if automatic else DEFAULT_BUCKET_ELEMENTS)]
        if reading.value("layout.sharding") != "zero3":
            sizes.append(source.number("zero_optimization.allgather_bucket_size") or DEFAULT_BUCKET_ELEMENTS)
        warn_of_buckets(reading, max(sizes))


def read_offload(source: Source, reading: Reading, optimizer_key: str, weights_key: str) -> None:
    """Weights are offloaded at stage 3 only, and nothing at stage 0."""
    sharding = reading.value("layout.sharding")
    optimizer = source.choice(optimizer_key, OFFLOAD_DEVICES) and sharding in ZERO_STAGES
    weights = source.choice(weights_key, OFFLOAD_DEVICES) and sharding == "zero3"
    if weights and not optimizer:
        reading.mark_unmodeled(source, weights_key, "saves")
    offload = "none"
    if optimizer:
        offload = "all" if weights else "optimizer"
    reading.set_field("layout.offload", offload, source, optimizer_key)


def warn_of_buckets(reading: Reading, elements: float) -> None:
    if elements > BUCKET_ELEMENTS:
        more = BYTES_PER_BUCKET_ELEMENT * (elements - BUCKET_ELEMENTS) / 2**30
        reading.warn(
            "large_buckets",
            f"DeepSpeed's buckets hold {elements:,.0f} elements here, and the estimate allows for {BUCKET_ELEMENTS:,}: "
            f"{more:.1f} GiB more each. If memory is close, set reduce_bucket_size and allgather_bucket_size to 2e8.",
        )
