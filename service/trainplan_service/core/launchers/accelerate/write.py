"""Write the YAML of `accelerate launch`."""

from typing import Any

from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.configs.writing.yaml_text import to_yaml
from trainplan_service.core.hardware import FSDP
from trainplan_service.core.launchers import deepspeed
from trainplan_service.core.launchers.accelerate.keys import PARALLEL_KEYS
from trainplan_service.core.launchers.deepspeed import ZERO_STAGES
from trainplan_service.core.launchers.fsdp import loads_on_one_rank
from trainplan_service.core.launchers.fsdp import write as write_fsdp
from trainplan_service.core.launchers.torchrun import RENDEZVOUS_PORT
from trainplan_service.core.schema.job import Job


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
    if job and layout.sharding not in ZERO_STAGES:  # accelerate refuses these beside a DeepSpeed file.
        keys["mixed_precision"] = _mixed_precision(job)
        keys["dynamo_config"] = {"dynamo_backend": "INDUCTOR"} if job.kernels == "compiled" else None
    if layout.sharding in ZERO_STAGES:
        draft.refuse_parallelism("tensor_parallel_size", "context_parallel_size")
        keys["distributed_type"] = "DEEPSPEED"
        keys["deepspeed_config"] = {
            "deepspeed_config_file": deepspeed.FORMAT.filename,
            "deepspeed_multinode_launcher": "standard" if launch.nodes > 1 else None,
            "zero3_init_flag": layout.sharding == "zero3",
        }
    elif layout.sharding == "ddp":
        draft.refuse_unless("layout.offload", "none")
    else:
        keys["distributed_type"] = "FSDP"
        keys["fsdp_config"] = _write_fsdp(draft)
    shards, replicas = write_fsdp.mesh_sizes(draft)
    if layout.sharding in FSDP and draft.value("layout.engine.fsdp_version") == 1:
        draft.refuse_parallelism()  # FSDP1 takes no mesh, and its strategy says whether it is hybrid.
    elif shards != layout.gpu_count:
        if layout.sharding == "ddp":
            shards, replicas = 1, shards
        sizes = {"parallelism_config_dp_shard_size": shards, "parallelism_config_dp_replicate_size": replicas}
        keys["parallelism_config"] = sizes | draft.write_keys(PARALLEL_KEYS)
    rank = " --machine_rank NODE_RANK" if launch.nodes > 1 else ""
    saving = ""
    if layout.sharding in FSDP:
        saving = "# Trainer then saves only sharded checkpoints. Join the last with accelerate merge-weights.\n"
    return (
        f"# Run on each node: accelerate launch --config_file {draft.spec.filename}{rank} YOUR_SCRIPT\n"
        f"# The script sets the micro batch ({layout.per_device_batch_size}), the accumulation "
        f"({layout.gradient_accumulation_steps}), the model and its checkpointing.\n{saving}{to_yaml(keys)}"
    )


def _write_fsdp(draft: Draft) -> dict[str, Any]:
    version = draft.value("layout.engine.fsdp_version") or 2
    return {
        "fsdp_version": version,
        "fsdp_auto_wrap_policy": "TRANSFORMER_BASED_WRAP",
        "fsdp_reshard_after_forward": write_fsdp.reshards(draft) if version == 2 else write_fsdp.fsdp1_strategy(draft),
        "fsdp_offload_params": write_fsdp.offloads(draft),
        "fsdp_cpu_ram_efficient_loading": draft.job is None or loads_on_one_rank(draft.job),
        "fsdp_state_dict_type": "SHARDED_STATE_DICT",
    }


def _mixed_precision(job: Job) -> str:
    if job.precision == "fp32" or job.autocast is False:
        return "no"
    return "fp16" if job.precision in ("fp16", "fp16_mixed") else "bf16"
