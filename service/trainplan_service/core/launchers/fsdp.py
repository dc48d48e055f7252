"""FSDP's settings, as transformers, accelerate and Axolotl spell them."""

from typing import Any

from trainplan_service.core.configs.reading.reading import Reading
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import Draft

FSDP2_BY_DEFAULT = (5, 10)  # the release of transformers
SYNC_KEY = "accelerator_config.gradient_accumulation_kwargs.sync_each_batch"
# Strategy -> the sharding that it counts as, and whether it keeps the gathered weights until the backward pass.
STRATEGIES = {
    "full_shard": ("fsdp", False), "1": ("fsdp", False), "true": ("fsdp", False),
    "shard_grad_op": ("fsdp", True), "2": ("fsdp", True), "false": ("fsdp", True),
    "no_shard": ("ddp", False), "3": ("ddp", False),
    "hybrid_shard": ("hybrid", False), "4": ("hybrid", False),
    "hybrid_shard_zero2": ("hybrid", True), "5": ("hybrid", True),
}  # fmt: skip
HARMLESS = """
    version transformer_layer_cls_to_wrap min_num_params state_dict_type final_state_dict_type sync_module_states
    cpu_ram_efficient_loading use_orig_params limit_all_gathers backward_prefetch backward_prefetch_policy
    forward_prefetch cpu_offload_pin_memory mixed_precision_policy xla xla_fsdp_v2 xla_fsdp_grad_ckpt
""".split()  # noqa: SIM905
KNOWN = {f"fsdp_config.{prefix}{name}": "harmless" for name in HARMLESS for prefix in ("", "fsdp_")}


def offloads(draft: Draft) -> bool:
    """FSDP moves the weights, gradients and optimizer to the host together, or nothing."""
    if draft.launch.layout.offload == "optimizer":
        draft.substitute("layout.offload", "all")
    return draft.launch.layout.offload != "none"


def write_sync(draft: Draft) -> dict[str, Any]:
    """While it accumulates, Trainer otherwise skips the reduction, and each GPU holds whole gradients."""
    accumulates = draft.launch.layout.gradient_accumulation_steps > 1
    return {"accelerator_config": {"gradient_accumulation_kwargs": {"sync_each_batch": True}}} if accumulates else {}


def read_sync(source: Source, reading: Reading) -> None:
    if isinstance(source.peek("accelerator_config"), dict) and source.flag(SYNC_KEY):
        reading.syncs_each_batch = True


def write_trainer_keys(draft: Draft, release: tuple[int, int]) -> dict[str, Any]:
    hybrid, offload = draft.launch.layout.sharding == "hybrid", offloads(draft)
    if release >= FSDP2_BY_DEFAULT and not hybrid:
        return {"fsdp": True, "fsdp_config": {"version": 2, "reshard_after_forward": True, "cpu_offload": offload}}
    options = f"{'hybrid_shard' if hybrid else 'full_shard'} auto_wrap{' offload' if offload else ''}"
    return {"fsdp": options, "fsdp_config": {"version": 1, "use_orig_params": True}}


def read_trainer_keys(source: Source, reading: Reading) -> bool:
    """`fsdp` is true, or a text or list of options. Returns whether FSDP is on."""
    read_sync(source, reading)
    if isinstance(source.peek("fsdp"), bool):
        options = ["true"] if source.flag("fsdp") else []
    else:
        options = [word for each in source.names("fsdp") for word in each.lower().split() if word != "false"]
    if not options:
        return False
    reading.put("layout.sharding", "fsdp", source, "fsdp")
    for option in options:
        if option in STRATEGIES:
            _take_strategy(source, reading, "fsdp", STRATEGIES[option])
        elif option == "offload":
            reading.put("layout.offload", "all", source, "fsdp")
        elif option != "auto_wrap":
            raise source.invalid("fsdp", option, "true, or options such as full_shard, auto_wrap and offload")
    if isinstance(source.peek("fsdp_config"), str):
        source.raw("fsdp_config")
        reading.skip(source, "fsdp_config", "either")  # a path
    else:
        read_config(source, reading)
    return True


def read_config(source: Source, reading: Reading) -> None:
    """The `fsdp_config` mapping, whose keys may start with fsdp_."""

    def spelled(*names: str) -> str:
        return source.first(*(f"fsdp_config.{prefix}{name}" for name in names for prefix in ("", "fsdp_")))

    if reading.of_file("layout.sharding") is None:
        reading.put("layout.sharding", "fsdp", source, "fsdp_config")
    for key in (spelled("reshard_after_forward"), spelled("sharding_strategy")):
        if strategy := source.choice(key, STRATEGIES, "true, false or a strategy such as FULL_SHARD"):
            _take_strategy(source, reading, key, strategy)
    if source.flag(key := spelled("offload_params", "cpu_offload")):
        reading.put("layout.offload", "all", source, key)
    if source.flag(key := spelled("activation_checkpointing")):
        reading.put("layout.gradient_checkpointing", True, source, key)
        if source.flag(key := spelled("activation_checkpointing_offload")):
            reading.put("layout.checkpoint_policy", "offload", source, key)
    if (source.text(key := spelled("auto_wrap_policy")) or "").upper() == "NO_WRAP":
        reading.skip(source, key, "adds")


def _take_strategy(source: Source, reading: Reading, key: str, strategy: tuple[str, bool]) -> None:
    sharding, keeps_weights = strategy
    if sharding != "fsdp":
        reading.put("layout.sharding", sharding, source, key)
    if keeps_weights:
        reading.skip(source, key, "adds")


def take_mesh(source: Source, reading: Reading, shard_key: str, replicate_key: str) -> None:
    """A device mesh's data-parallel sizes. With the tensor and context sizes, they give the number of GPUs."""
    shards, replicas = max(source.count(shard_key) or 0, 0), source.count(replicate_key, least=1) or 1
    split = reading.split
    if shards and reading.of_file("layout.gpu_count") is None:
        reading.put("layout.gpu_count", shards * replicas * split, source, shard_key)
    if reading.of_file("layout.sharding") != "fsdp":
        return
    gpus = reading.get("layout.gpu_count") or replicas * split
    if shards and replicas == 1 and gpus % (shards * split) == 0:
        replicas = gpus // (shards * split)  # the GPUs left over replicate
    if gpus % (replicas * split) or (shards and shards * replicas * split != gpus):
        key = shard_key if shards else replicate_key
        problem = f"is {source.count(key)}, which with the other parallel sizes does not make up {gpus:,} GPUs"
        raise source.would_fail(key, problem)
    if replicas > 1:
        key = source.first(replicate_key, shard_key)
        reading.put("layout.sharding", "hybrid", source, key)
        reading.put("layout.gpus_per_node", gpus // replicas, source, key)
        if reading.get("layout.gpus_per_node") != gpus // replicas:
            reading.skip(source, key, "either")  # hybrid sharding is modelled over whole nodes only


def mesh_sizes(draft: Draft) -> tuple[int, int]:
    """The data-parallel GPUs as shards and replicas."""
    launch = draft.launch
    replicas = launch.nodes if launch.layout.sharding == "hybrid" else 1
    if launch.ranks % replicas:
        raise draft.cannot("layout.sharding", "tensor and context parallelism must stay inside a node")
    return launch.ranks // replicas, replicas
