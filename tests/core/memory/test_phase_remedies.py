"""Remedies for a trainer's habits and for the host. Each is sent back, and must then fit."""

import pytest

from tests.cases import call
from tests.core.memory.by_hand import GIB, Llama

LARGE = {"model": "Llama-3.1-70B", "sequence_length": 1024}
SMALL = {"model": "Llama-3.1-8B", "sequence_length": 4096, "method": "lora"}
NODE = {"gpu": "h100", "gpu_count": 8, "gradient_checkpointing": True, "sharding": "fsdp"}
CLUSTER = NODE | {"gpu_count": 64}
FULL = SMALL | {"method": "full"}


def remedies(job, layout):
    answer = call("memory", job=job, layout=layout)
    assert answer["verdict"] != "VERDICT_FITS"
    for remedy in answer["remedies"]:
        sent_back = call("memory", job=job | _set(remedy.get("job", {})), layout=layout | remedy.get("layout", {}))
        assert (sent_back["verdict"], sent_back["required_bytes"]) == ("VERDICT_FITS", remedy["required_bytes"])
    return [remedy["description"] for remedy in answer["remedies"]]


def _set(fields):
    return {name: value for name, value in fields.items() if value != []}


def just_short(job, layout):
    layout = {name: value for name, value in layout.items() if name != "gpu"}
    needed = call("memory", job=job, layout=layout)["required_bytes"]
    return remedies(job, layout | {"custom_gpu": {"memory_bytes": needed - 1, "supports_bf16": True}})


def test_a_model_too_large_to_load_on_each_gpu():
    assert remedies(LARGE | {"method": "qlora"}, NODE | {"gpu": "l4", "loading": "each_gpu"}) == [
        "load the model on one rank (cpu_ram_efficient_loading)",
        "load the model in shards (from the meta device)",
    ]
    assert remedies(LARGE, CLUSTER | {"sharding": "zero3", "loading": "host_then_gpu"}) == [
        "load the model in shards (deepspeed.zero.Init)"
    ]


def test_loading_on_one_rank_is_not_offered_where_the_host_cannot_hold_one_model():
    layout = CLUSTER | {"loading": "host_each_rank", "host_memory_bytes": 200 * GIB}
    assert remedies(LARGE, layout) == ["load the model in shards (from the meta device)"]


def test_an_unsharded_model_can_skip_the_host():
    layout = NODE | {"sharding": "ddp", "loading": "host_each_rank", "host_memory_bytes": 64 * GIB}
    assert remedies(SMALL, layout) == ["load the model straight onto the GPU (device_map)"]


def test_a_checkpoint_too_large_for_the_host():
    assert remedies(LARGE, CLUSTER | {"saving": "all_on_host", "host_memory_bytes": 512 * GIB}) == [
        "save the weights without the optimizer (save_only_model)",
        "save in shards (a sharded state dict)",
    ]


def test_a_combination_holds_only_the_habits_that_matter():
    layout = CLUSTER | {"loading": "host_each_rank", "saving": "weights_on_host", "host_memory_bytes": 200 * GIB}
    assert remedies(LARGE | {"use_cache": True}, layout) == [
        "load the model in shards (from the meta device); save in shards (a sharded state dict)"
    ]


def test_offloading_is_undone_where_the_gpus_have_room():
    layout = NODE | {"sharding": "zero3", "offload": "all", "host_memory_bytes": 16 * GIB}
    assert remedies(FULL, layout) == ["offload nothing"]


def test_offloading_that_is_needed_asks_for_a_larger_host():
    layout = NODE | {"sharding": "zero3", "offload": "optimizer", "host_memory_bytes": 256 * GIB}
    offloaded = call("memory", job=LARGE, layout=layout)["host_memory_bytes"]
    assert remedies(LARGE, layout)[0] == f"use nodes with {-(-offloaded * 10 // (9 * GIB)):,} GiB of host memory"


def test_offloading_is_offered_only_where_the_host_has_room():
    def offloads(node):
        return any("offload" in each for each in remedies(LARGE, NODE | {"host_memory_bytes": node}))

    assert offloads(2048 * GIB)
    assert not offloads(256 * GIB)


def test_evaluation_that_leaves_the_fused_loss():
    job = SMALL | {"loss": "fused_linear", "evaluation_loss": "standard"}
    assert remedies(job, {"gpu": "l40s", "gradient_checkpointing": True, "per_device_eval_batch_size": 8}) == [
        "evaluate one example at a time",
        "fuse the loss in evaluation (use_liger_kernel with prediction_loss_only)",
    ]


def test_gathered_predictions():
    [remedy] = remedies(SMALL | {"gathered_predictions": 100}, NODE)
    assert remedy.startswith("gather no logits in evaluation")


@pytest.mark.parametrize(
    ("job", "layout", "words"),
    [
        (SMALL | {"fp32_weights": ["embeddings"]}, {}, "keep no weights but the norms in fp32"),
        (SMALL | {"padding_mask": True}, {"per_device_batch_size": 2}, "give attention no mask"),
        (SMALL | {"padding_free": True}, {"per_device_batch_size": 2}, "turn padding_free off"),
    ],
)
def test_a_habit_of_the_forward_pass_is_dropped_first(job, layout, words):
    assert just_short(job, layout)[0].startswith(words)


def test_a_cache_that_evaluation_fills():
    job = SMALL | {"use_cache": True, "loss": "fused_linear"}
    layout = {"gradient_checkpointing": True, "per_device_eval_batch_size": 32}
    assert just_short(job, layout)[1] == "turn the key-value cache off (use_cache)"


def test_a_run_that_cannot_start_gets_no_remedy_that_leaves_it_so():
    job = SMALL | {"method": "qlora", "attention": "flash_attention", "sequence_length": 1024}
    found = remedies(job, {"gpu": "t4"})
    assert found
    assert all(each.startswith("use sdpa attention") for each in found)


def test_a_card_without_bf16_is_offered_fp16():
    """There, only the math kernel takes bf16. Grouped queries would get it in fp16 too."""
    job = {"hf_config": Llama(hidden=2048, heads=32, key_heads=32).config, "precision": "bf16", "sequence_length": 8192}
    layout = {"gpu": "t4", "gradient_checkpointing": True}
    assert remedies(job | {"loss": "fused_linear"}, layout) == ["use fp16, as this GPU has no bf16"]


SHARDED = {"gpu_count": 8, "gradient_checkpointing": True, "gradient_accumulation_steps": 2}


@pytest.mark.parametrize(
    ("sharding", "engine", "description"),
    [
        ("fsdp", {"keep_whole_gradients": True}, "reduce gradients on each micro batch (sync_each_batch)"),
        ("hybrid", {"reshard_after_forward": False}, "free each layer after its forward pass (reshard_after_forward)"),
        ("zero2", {"reduce_bucket_size": 5 * 10**9}, "lower DeepSpeed's reduce_bucket_size to 200,000,000"),
        ("zero2", {"overlap_comm": True}, "turn DeepSpeed's overlap_comm off"),
        (
            "zero3",
            {"reduce_bucket_size": 10**9, "param_persistence_threshold": 10**9, "sub_group_size": 10**8},
            "lower DeepSpeed's reduce_bucket_size to 200,000,000 and stage3_param_persistence_threshold to 100,000",
        ),
    ],
)
def test_an_engines_setting_is_named_as_its_config_has_it(sharding, engine, description):
    assert just_short(FULL, SHARDED | {"sharding": sharding, "engine": engine})[0] == description


def test_a_remedy_repeats_the_engines_other_settings():
    layout = NODE | SHARDED | {"engine": {"fsdp_version": 1, "keep_whole_gradients": True}}
    answer = call("memory", job=LARGE, layout=layout | {"gpu_count": 64})
    assert answer["remedies"][0]["layout"] == {"engine": {"fsdp_version": 1, "keep_whole_gradients": False}}
