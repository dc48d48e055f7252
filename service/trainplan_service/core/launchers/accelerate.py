"""The YAML of `accelerate launch`: processes, mixed precision and sharding. The batch is the trainer's."""

from typing import Any

from trainplan_service.core.configs.reading.reading import Key, Reading, effects, setting, write_keys
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import FILL_IN, RENDEZVOUS_PORT, ZERO_STAGES, Draft, to_yaml
from trainplan_service.core.launchers import deepspeed, fsdp

FILENAME = "accelerate.yaml"
MARKS = "compute_environment distributed_type"
MESH = "parallelism_config.parallelism_config_"
PARALLEL_KEYS = (
    Key("layout.tensor_parallel_size", "parallelism_config_tp_size", "count"),
    Key("layout.context_parallel_size", "parallelism_config_cp_size", "count"),
)
TYPES = {"no": "ddp", "false": "ddp", "multi_gpu": "ddp", "deepspeed": "deepspeed", "fsdp": "fsdp"}
PRECISIONS = {"no": "fp32", "false": "fp32", "bf16": "bf16", "fp16": "fp16", "fp8": "fp8"}
KNOWN = fsdp.KNOWN | effects(
    harmless="""
        compute_environment debug downcast_bf16 enable_cpu_affinity gpu_ids machine_rank main_* rdzv_* same_network
        tpu_* command* ipex_config mpirun_config fsdp_config deepspeed_config dynamo_config.*
        parallelism_config.parallelism_config_cp_* parallelism_config.parallelism_config_sp_* deepspeed_config.zero3_*
        deepspeed_config.gradient_clipping deepspeed_config.deepspeed_* deepspeed_config.offload_*
    """,
    either="use_cpu fp8_config megatron_lm_config",
)  # fmt: skip


def write(draft: Draft) -> str:
    launch, layout, job = draft.launch, draft.launch.layout, draft.job
    draft.refuse_parallelism("pipeline_parallel_size")
    keys: dict[str, Any] = {
        "compute_environment": "LOCAL_MACHINE",
        "distributed_type": "MULTI_GPU" if layout.gpu_count > 1 else "NO",
        "num_processes": layout.gpu_count,
        "num_machines": launch.nodes,
        "machine_rank": 0,
        "use_cpu": False,
    }
    if launch.nodes > 1:
        keys |= {"main_process_ip": f"{FILL_IN}_FIRST_NODE", "main_process_port": RENDEZVOUS_PORT}
    if job and layout.sharding not in ZERO_STAGES:  # accelerate refuses the key beside a DeepSpeed file
        precisions = {"fp16_mixed": "fp16", "fp32": "no", "bf16": "no" if job.autocast is False else "bf16"}
        keys["mixed_precision"] = precisions.get(str(job.precision), "bf16")
        keys["dynamo_config"] = {"dynamo_backend": "INDUCTOR"} if job.kernels == "compiled" else None
    if layout.sharding in ZERO_STAGES:
        draft.refuse_parallelism("tensor_parallel_size", "context_parallel_size")
        keys["distributed_type"] = "DEEPSPEED"
        keys["deepspeed_config"] = {
            "deepspeed_config_file": deepspeed.FILENAME,
            "deepspeed_multinode_launcher": "standard" if launch.nodes > 1 else None,
            "zero3_init_flag": layout.sharding == "zero3",
        }
    elif layout.sharding == "ddp":
        draft.allow("layout.offload", "none")
    else:
        keys["distributed_type"] = "FSDP"
        keys["fsdp_config"] = {
            "fsdp_version": 2,
            "fsdp_auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
            "fsdp_reshard_after_forward": True,
            "fsdp_offload_params": fsdp.offloads(draft),
            "fsdp_state_dict_type": "SHARDED_STATE_DICT",
        }
    shards, replicas = fsdp.mesh_sizes(draft)
    if shards != layout.gpu_count:
        if layout.sharding == "ddp":
            shards, replicas = 1, shards
        sizes = {"parallelism_config_dp_shard_size": shards, "parallelism_config_dp_replicate_size": replicas}
        keys["parallelism_config"] = sizes | write_keys(draft, PARALLEL_KEYS)
    rank = " --machine_rank NODE_RANK" if launch.nodes > 1 else ""
    return (
        f"# Run on each node: accelerate launch --config_file {FILENAME}{rank} YOUR_SCRIPT\n"
        f"# The script sets the micro batch ({layout.per_device_batch_size}), the accumulation "
        f"({layout.gradient_accumulation_steps}), the model and its checkpointing.\n{to_yaml(keys)}"
    )


def read(source: Source, reading: Reading) -> None:
    if (processes := source.count("num_processes") or 0) > 0:
        reading.put("layout.gpu_count", processes, source, "num_processes")
    machines = source.count("num_machines", least=1) or 1
    if machines > 1 and processes > 0 and reading.get("layout.gpu_count") == processes:
        if processes % machines:
            raise source.would_fail(
                "num_processes", f"is {processes:,}, which {machines:,} machines cannot share evenly"
            )
        reading.put("layout.gpus_per_node", processes // machines, source, "num_machines")

    precision = source.choice("mixed_precision", PRECISIONS, "no, bf16, fp16 or fp8")
    if precision == "fp8":
        reading.skip(source, "mixed_precision", "either")
    # A trainer's own bf16 or fp16 wins.
    if precision and (reading.compute is None or (reading.compute.value == "fp32" and precision != "fp32")):
        reading.compute = setting("bf16" if precision == "fp8" else precision, source, "mixed_precision")
    if str(source.raw(key := "dynamo_config.dynamo_backend") or "no").lower() != "no":
        reading.put("job.kernels", "compiled", source, key)

    kind = source.choice("distributed_type", TYPES, "NO, MULTI_GPU, DEEPSPEED or FSDP")
    if kind == "fsdp":
        reading.put("layout.sharding", "fsdp", source, "distributed_type")
        fsdp.read_config(source, reading)
    elif kind == "deepspeed":
        _read_deepspeed(source, reading)
    if source.peek("parallelism_config"):
        reading.take(source, [key._replace(name=f"parallelism_config.{key.name}") for key in PARALLEL_KEYS])
        if (source.count(f"{MESH}sp_size") or 1) > 1:
            reading.take(source, [Key("layout.context_parallel_size", f"{MESH}sp_size", "count")])
        fsdp.take_mesh(source, reading, f"{MESH}dp_shard_size", f"{MESH}dp_replicate_size")
    reading.sort_leftovers(source, KNOWN)


def _read_deepspeed(source: Source, reading: Reading) -> None:
    if source.peek(key := "deepspeed_config.deepspeed_config_file") is not None:
        deepspeed.read_reference(source, reading, key)
        return
    key = "deepspeed_config.zero_stage"
    reading.put("layout.sharding", source.choice(key, deepspeed.SHARDINGS) or "zero2", source, key)
    deepspeed.take_offload(
        source, reading, "deepspeed_config.offload_optimizer_device", "deepspeed_config.offload_param_device"
    )
    key, path = "deepspeed_config.gradient_accumulation_steps", "layout.gradient_accumulation_steps"
    if source.peek(key) == "auto" or path in reading.settings:  # Trainer's own wins
        reading.ignore(source, key)
    else:
        reading.take(source, [Key(path, key, "count")])
    if reading.get("layout.sharding") in ZERO_STAGES:
        deepspeed.warn_of_buckets(reading, deepspeed.DEFAULT_BUCKET_ELEMENTS)
