"""DeepSpeed's JSON. It names no model, length or data; "auto" leaves a value to the trainer or the caller."""

import json
from typing import Any

from trainplan_service.core.configs.reading.reading import Key, Reading, effects, setting, write_keys
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import ZERO_STAGES, Draft

FILENAME = "deepspeed.json"
MARKS = "zero_optimization train_micro_batch_size_per_gpu train_batch_size gradient_clipping steps_per_print"
MICRO = Key("layout.per_device_batch_size", "train_micro_batch_size_per_gpu", "count")
ACCUMULATION = Key("layout.gradient_accumulation_steps", "gradient_accumulation_steps", "count")
SHARDINGS = {"0": "ddp"} | {str(stage): sharding for sharding, stage in ZERO_STAGES.items()}
OFFLOAD_DEVICES = {"cpu": True, "nvme": True, "none": False}
OPTIMIZERS = dict.fromkeys(("adam", "adamw", "fusedadam", "cpuadam"), "adamw_fused")
BUCKET_ELEMENTS = 2 * 10**8  # the most that the memory estimate allows for
DEFAULT_BUCKET_ELEMENTS = 5 * 10**8
ZERO_HARMLESS = """
    allgather_partitions allgather_bucket_size reduce_bucket_size overlap_comm reduce_scatter contiguous_gradients
    sub_group_size stage3_* gather_16bit_weights_on_model_save round_robin_gradients memory_efficient_linear
    ignore_unused_parameters load_from_fp32_weights elastic_checkpoint offload_optimizer* offload_param* cpu_offload*
    max_live_parameters max_reuse_distance prefetch_bucket_size param_persistence_threshold use_multi_rank_bucket*
    zero_quantized_gradients log_trace_cache_warnings
"""
KNOWN = effects(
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


def write(draft: Draft) -> str:
    launch, layout, job = draft.launch, draft.launch.layout, draft.job
    draft.refuse_parallelism("pipeline_parallel_size", "context_parallel_size")
    draft.allow("layout.sharding", *SHARDINGS.values())
    tree: dict[str, Any] = {"train_batch_size": launch.effective_batch_size, **write_keys(draft, [MICRO, ACCUMULATION])}
    if layout.tensor_parallel_size > 1:
        tree["tensor_parallel"] = {"autotp_size": layout.tensor_parallel_size}
    if job:
        stage = ZERO_STAGES.get(layout.sharding, 0)
        zero: dict[str, Any] = {"stage": stage}
        if stage:
            zero |= {"reduce_bucket_size": BUCKET_ELEMENTS, "allgather_bucket_size": BUCKET_ELEMENTS}
        else:
            draft.allow("layout.offload", "none")
        if stage == 3:
            zero["stage3_gather_16bit_weights_on_model_save"] = True
        if layout.offload != "none":
            zero["offload_optimizer"] = {"device": "cpu", "pin_memory": True}
            tree["zero_force_ds_cpu_optimizer"] = False  # the trainer brings the optimizer
        if layout.offload == "all":
            zero["offload_param"] = {"device": "cpu", "pin_memory": True}
        tree |= {
            "bf16": {"enabled": job.precision in ("bf16", "bf16_mixed")},
            "fp16": {"enabled": job.precision == "fp16_mixed"},
            "gradient_clipping": 1.0,  # Trainer's default, which this must equal
            "zero_allow_untested_optimizer": True,
            "zero_optimization": zero,
        }
    return json.dumps(tree, indent=2) + "\n"


def read_reference(source: Source, reading: Reading, key: str) -> None:
    """A trainer's key that holds DeepSpeed's settings, or the path of a file with them."""
    value = source.raw(key)
    if isinstance(value, dict) and value:
        reading.inline_deepspeed = Source(value, label=f"{source.label}{key}.")
    elif value and source.text(key):
        reading.awaited["deepspeed"] = source.label + key


def read(source: Source, reading: Reading) -> None:
    source.unset = ("", "auto")
    source.refuse_duplicates("DeepSpeed")
    if size := source.count(key := "tensor_parallel.autotp_size"):
        reading.put("layout.tensor_parallel_size", size, source, key)
    _read_batch(source, reading)
    _read_precision(source, reading)
    _read_zero(source, reading)
    if source.peek("optimizer.type") is not None:
        reading.take_named("job.optimizer", source, "optimizer.type", OPTIMIZERS, "adamw_fused")
    if (warmup := source.count(key := "scheduler.params.warmup_num_steps", least=0)) is not None:
        reading.settings.pop("run.warmup_ratio", None)
        reading.put("run.warmup_steps", max(warmup, 2), source, key)
    if source.text(key := "data_types.grad_accum_dtype") == "fp32":
        reading.skip(source, key, "adds")
    reading.sort_leftovers(source, KNOWN)


def _read_batch(source: Source, reading: Reading) -> None:
    """Any two of the three batch keys give the third. The trainer's file, or else the request, fills in the rest."""
    total, micro, steps = (source.count(key, least=1) for key in ("train_batch_size", MICRO.name, ACCUMULATION.name))
    has_trainer = MICRO.path in reading.settings
    for key, value in ((MICRO, micro), (ACCUMULATION, steps)):
        trainers = reading.settings.get(key.path)
        if value and trainers and trainers.value != value and key.path not in reading.request:
            problem = f'is {value}, but {trainers.key} is {trainers.value}; make them agree, or write "auto"'
            if trainers.in_file:
                raise source.would_fail(key.name, problem)
            reading.warn("batch_keys_disagree", f"{source.label}{key.name} {problem}. DeepSpeed's value counts here.")
        reading.put(key.path, value, source, key.name)
    if total is None:
        return
    if has_trainer or not (micro or steps):
        micro, steps = micro or reading.get(MICRO.path), steps or reading.get(ACCUMULATION.path)
    if micro and steps and total % (micro * steps) == 0 and not reading.get("layout.gpu_count"):
        reading.put("layout.gpu_count", total // (micro * steps) * reading.split, source, "train_batch_size")
    ranks = max((reading.get("layout.gpu_count") or 1) // reading.split, 1)
    micro = micro or max(total // (ranks * (steps or 1)), 1)
    steps = steps or max(total // (ranks * micro), 1)
    if micro * steps * ranks != total:
        problem = f"is {total:,}, but {MICRO.name} x {ACCUMULATION.name} x GPUs is {micro:,} x {steps:,} x {ranks:,}"
        if MICRO.path not in reading.request and ACCUMULATION.path not in reading.request:
            raise source.would_fail("train_batch_size", problem)
        reading.warn("batch_keys_disagree", f"{source.label}train_batch_size {problem}; DeepSpeed will refuse that.")
    for key, value in ((MICRO, micro), (ACCUMULATION, steps)):
        if key.path not in reading.settings:
            reading.put(key.path, value, source, "train_batch_size")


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
    if isinstance(source.peek("zero_optimization"), bool):  # the oldest spelling of stage 1
        sharding = "zero1" if source.flag("zero_optimization") else "ddp"
        reading.put("layout.sharding", sharding, source, "zero_optimization")
        return
    stage = "zero_optimization.stage"
    reading.put("layout.sharding", source.choice(stage, SHARDINGS) or "ddp", source, stage)
    take_offload(
        source, reading, "zero_optimization.offload_optimizer.device", "zero_optimization.offload_param.device"
    )
    if source.flag(key := "zero_optimization.cpu_offload") and reading.of_file("layout.offload") == "none":
        reading.put("layout.offload", "optimizer", source, key)
    if (source.count(key := "zero_optimization.zero_hpz_partition_size") or 1) > 1:
        reading.skip(source, key, "adds")
    if (source.number(key := "zero_optimization.offload_optimizer.ratio") or 1) < 1:
        reading.skip(source, key, "adds")
    if reading.get("layout.sharding") in ZERO_STAGES:
        # transformers fills an "auto" reduce bucket in with the square of the hidden size.
        automatic = (source.peek("zero_optimization") or {}).get("reduce_bucket_size") == "auto"
        sizes = [source.number("zero_optimization.reduce_bucket_size") or (0 if automatic else DEFAULT_BUCKET_ELEMENTS)]
        if reading.get("layout.sharding") != "zero3":
            sizes.append(source.number("zero_optimization.allgather_bucket_size") or DEFAULT_BUCKET_ELEMENTS)
        warn_of_buckets(reading, max(sizes))


def take_offload(source: Source, reading: Reading, optimizer_key: str, weights_key: str) -> None:
    """Weights are offloaded at stage 3 only, and nothing at stage 0."""
    sharding = reading.get("layout.sharding")
    optimizer = source.choice(optimizer_key, OFFLOAD_DEVICES) and sharding in ZERO_STAGES
    weights = source.choice(weights_key, OFFLOAD_DEVICES) and sharding == "zero3"
    if weights and not optimizer:
        reading.skip(source, weights_key, "saves")
    reading.put("layout.offload", "none" if not optimizer else "all" if weights else "optimizer", source, optimizer_key)


def warn_of_buckets(reading: Reading, elements: float) -> None:
    if elements > BUCKET_ELEMENTS:
        more = 2 * (elements - BUCKET_ELEMENTS) / 2**30
        reading.warn(
            "large_buckets",
            f"DeepSpeed's buckets hold {elements:,.0f} elements here, and the estimate allows for {BUCKET_ELEMENTS:,}: "
            f"{more:.1f} GiB more each. If memory is close, set reduce_bucket_size and allgather_bucket_size to 2e8.",
        )
