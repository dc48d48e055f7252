"""Read FSDP's settings from a trainer's file, or from accelerate's."""

from functools import partial
from typing import NamedTuple

from trainplan_service.core.configs.reading.reading import Reading, setting
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.launchers.fsdp import SYNC_KEY


class Strategy(NamedTuple):
    sharding: str
    keeps_gathered_weights: bool = False  # until the backward pass


FULL_SHARD = Strategy(sharding="fsdp")
SHARD_GRAD_OP = Strategy(sharding="fsdp", keeps_gathered_weights=True)
NO_SHARD = Strategy(sharding="ddp")
HYBRID_SHARD = Strategy(sharding="hybrid")
HYBRID_SHARD_ZERO2 = Strategy(sharding="hybrid", keeps_gathered_weights=True)
# FSDP1 has names and numbers. FSDP2 has reshard_after_forward, which is true or false.
STRATEGIES = {
    "full_shard": FULL_SHARD, "1": FULL_SHARD, "true": FULL_SHARD,
    "shard_grad_op": SHARD_GRAD_OP, "2": SHARD_GRAD_OP, "false": SHARD_GRAD_OP,
    "no_shard": NO_SHARD, "3": NO_SHARD,
    "hybrid_shard": HYBRID_SHARD, "4": HYBRID_SHARD,
    "hybrid_shard_zero2": HYBRID_SHARD_ZERO2, "5": HYBRID_SHARD_ZERO2,
}  # fmt: skip
HARMLESS = """
    transformer_layer_cls_to_wrap final_state_dict_type sync_module_states use_orig_params backward_prefetch
    backward_prefetch_policy forward_prefetch cpu_offload_pin_memory xla_fsdp_v2 xla_fsdp_grad_ckpt
""".split()  # noqa: SIM905
# Wrapping by size may leave all the layers in one unit.
EFFECTS = dict.fromkeys(HARMLESS, "harmless") | {"min_num_params": "adds", "xla": "either"}
OTHER_KEYS = {f"fsdp_config.{prefix}{name}": effect for name, effect in EFFECTS.items() for prefix in ("", "fsdp_")}
HALF_NAMES = ("bf16", "bfloat16", "fp16", "float16")
VERSION = "layout.engine.fsdp_version"


def read_sync(source: Source, reading: Reading) -> None:
    if isinstance(source.peek("accelerator_config"), dict) and source.flag(SYNC_KEY):
        reading.options.syncs_each_batch = setting(True, source, SYNC_KEY)


def spelling(source: Source, *names: str) -> str:
    """Of these keys of `fsdp_config`, which may start with fsdp_, the one that the file uses."""
    return source.first(*(f"fsdp_config.{prefix}{name}" for name in names for prefix in ("", "fsdp_")))


def read_trainer_keys(source: Source, reading: Reading) -> bool:
    """`fsdp` is true, or a text or list of options. Returns whether FSDP is on."""
    read_sync(source, reading)
    if isinstance(source.peek("fsdp"), bool):
        options = ["true"] if source.flag("fsdp") else []
    else:
        options = [word for each in source.names("fsdp") for word in each.lower().split() if word != "false"]
    if not options:
        return False
    reading.set_field("layout.sharding", "fsdp", source, "fsdp")
    for option in options:
        if option in STRATEGIES:
            _set_strategy(source, reading, "fsdp", STRATEGIES[option])
        elif option == "offload":
            reading.set_field("layout.offload", "all", source, "fsdp")
        elif option != "auto_wrap":
            raise source.invalid("fsdp", option, "true, or options such as full_shard, auto_wrap and offload")
    if isinstance(source.peek("fsdp_config"), str):
        source.raw("fsdp_config")
        reading.mark_unmodeled(source, "fsdp_config", "either")  # It is the path of a file, which is not opened.
    else:
        read_config(source, reading)
    return True


def read_config(source: Source, reading: Reading) -> None:
    """The `fsdp_config` mapping."""
    spelled = partial(spelling, source)
    if reading.file_value("layout.sharding") is None:
        reading.set_field("layout.sharding", "fsdp", source, "fsdp_config")
    for key in (spelled("reshard_after_forward"), spelled("sharding_strategy")):
        if strategy := source.choice(key, STRATEGIES, "true, false or a strategy such as FULL_SHARD"):
            _set_strategy(source, reading, key, strategy)
    if source.flag(key := spelled("offload_params", "cpu_offload")):
        reading.set_field("layout.offload", "all", source, key)
    if source.flag(key := spelled("activation_checkpointing")):
        reading.set_field("layout.gradient_checkpointing", True, source, key)
        if source.flag(key := spelled("activation_checkpointing_offload")):
            reading.set_field("layout.checkpoint_policy", "offload", source, key)
    if (one_rank := source.flag(key := spelled("cpu_ram_efficient_loading"))) is not None:
        reading.options.loads_on_one_rank = setting(one_rank, source, key)
    if state_dict := source.text(key := spelled("state_dict_type")):
        reading.options.saves_full_state_dict = setting(state_dict.upper() == "FULL_STATE_DICT", source, key)
    key = spelled("version")
    reading.set_field(VERSION, source.choice(key, {"1": 1, "2": 2}), source, key)
    reading.mark_unless_among(source, spelled("auto_wrap_policy"), ("transformer_based_wrap",), "adds")
    reading.mark_unless_among(source, spelled("limit_all_gathers"), ("true",), "adds")
    reading.mark_unless_among(source, spelled("mixed_precision_policy"), HALF_NAMES, "either")


def _set_strategy(source: Source, reading: Reading, key: str, strategy: Strategy) -> None:
    if strategy.sharding != "fsdp":
        reading.set_field("layout.sharding", strategy.sharding, source, key)
        reading.set_field(VERSION, 1, source, key)  # FSDP2 has no name for these.
    if strategy.keeps_gathered_weights:
        reading.set_field("layout.engine.reshard_after_forward", False, source, key)


def read_mesh(source: Source, reading: Reading, shard_key: str, replicate_key: str) -> None:
    """A device mesh's data-parallel sizes. With the tensor and context sizes, they give the number of GPUs."""
    shards, replicas = max(source.count(shard_key) or 0, 0), source.count(replicate_key, least=1) or 1
    split = reading.gpus_per_example
    if shards and reading.file_value("layout.gpu_count") is None:
        reading.set_field("layout.gpu_count", shards * replicas * split, source, shard_key)
    if reading.file_value("layout.sharding") != "fsdp":
        return
    gpus = reading.value("layout.gpu_count") or replicas * split
    if shards and replicas == 1 and gpus % (shards * split) == 0:
        replicas = gpus // (shards * split)  # The GPUs that are left over replicate.
    if gpus % (replicas * split) or (shards and shards * replicas * split != gpus):
        key = shard_key if shards else replicate_key
        problem = f"is {source.count(key)}, which with the other parallel sizes does not make up {gpus:,} GPUs"
        raise source.would_fail(key, problem)
    if replicas > 1:
        key = source.first(replicate_key, shard_key)
        reading.set_field("layout.sharding", "hybrid", source, key)
        reading.set_field("layout.gpus_per_node", gpus // replicas, source, key)
        if reading.value("layout.gpus_per_node") != gpus // replicas:
            reading.mark_unmodeled(source, key, "either")  # Hybrid sharding is modelled over whole nodes only.
