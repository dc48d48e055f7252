"""What each GPU holds of the weights, gradients and optimizer state, and the buffers that sharding adds."""

import pytest

from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, TINY, Llama, ask, part, states

GPUS = 4
PARAMETERS, ADAPTERS = TINY.parameters, TINY.adapter_parameters()
SHARE = PARAMETERS // GPUS
ADAM_WITH_MASTER_WEIGHTS = 3 * FP32  # K = 12 in the ZeRO paper
LARGE = Llama(hidden=2048, mlp=8192, layers=48)  # about 3 billion parameters, so more than a bucket or a sub-group


def on(sharding, gpus=GPUS, **layout):
    """No tensor is small enough for ZeRO-3 to leave it whole."""
    return {"gpu_count": gpus, "sharding": sharding, "engine": {"param_persistence_threshold": 0}} | layout


@pytest.mark.parametrize("precision", ["bf16", "bf16_mixed", "fp16_mixed"])
@pytest.mark.parametrize(
    ("sharding", "weights", "gradients"),
    [("zero1", PARAMETERS, PARAMETERS), ("zero2", PARAMETERS, SHARE), ("zero3", SHARE, SHARE)],
)
def test_the_three_stages_of_zero(sharding, weights, gradients, precision):
    """Rajbhandari et al. 2020, figure 1: 2P + 2P + 12P/N, then 2P + 14P/N, then 16P/N."""
    assert states(ask(layout=on(sharding), precision=precision)) == {
        "weights": BF16 * weights,
        "gradients": BF16 * gradients,
        "optimizer": ADAM_WITH_MASTER_WEIGHTS * SHARE,
    }


def test_in_fp32_stage_2_still_clones_its_partition_and_stage_3_does_not():
    """weights_partition in stage_1_and_2.py, and aliased_fp32_sub_groups in stage3.py."""
    assert ask(layout=on("zero3"), precision="fp32")["optimizer_bytes"] == 2 * FP32 * SHARE
    assert states(ask(layout=on("zero2"), precision="fp32")) == {
        "weights": FP32 * PARAMETERS,
        "gradients": FP32 * SHARE,
        "optimizer": ADAM_WITH_MASTER_WEIGHTS * SHARE,
    }


def test_deepspeed_keeps_master_weights_beside_any_optimizer_and_on_one_gpu():
    assert ask(layout=on("zero2", gpus=1), optimizer="sgd", precision="bf16")["optimizer_bytes"] == FP32 * PARAMETERS


@pytest.mark.parametrize(
    ("job", "size"),
    [
        ({"precision": "bf16_mixed"}, FP32),
        ({"precision": "fp32"}, FP32),
        ({"precision": "bf16"}, FP32),
        (PURE_BF16, BF16),
    ],
)
def test_fsdp_keeps_its_shards_in_the_dtype_that_it_steps_in(job, size):
    """FSDP casts as it gathers. With bf16=True, accelerate's prepare_model first upcasts the trained shards."""
    assert states(ask(layout=on("fsdp"), **job)) == {
        "weights": size * SHARE,
        "gradients": size * SHARE,
        "optimizer": 2 * size * SHARE,
    }


@pytest.mark.parametrize(
    ("layout", "shards"),
    [
        (on("hybrid", gpus=16), 8),
        (on("hybrid", gpus=16, gpus_per_node=4), 4),
        (on("hybrid", gpus=2), 2),
        (on("hybrid", gpus=4, gpus_per_node=1), 1),
        (on("hybrid", gpus=16, tensor_parallel_size=2), 8),
        (on("hybrid", gpus=8, gpus_per_node=2, tensor_parallel_size=4), 4),
        (on("fsdp", gpus=16), 16),
    ],
)
def test_hybrid_shards_within_a_node(layout, shards):
    """PyTorch's ShardingStrategy.HYBRID_SHARD: FULL_SHARD within a node, and replicas across nodes."""
    assert ask(layout=layout)["weights_bytes"] == FP32 * PARAMETERS // shards


@pytest.mark.parametrize(
    ("sharding", "weight_shards", "gradient_shards", "state_shards"),
    [
        ("ddp", 1, 1, 1),
        ("zero3", GPUS, GPUS, GPUS),
        ("fsdp", GPUS, GPUS, GPUS),
    ],
)
def test_lora_shards_its_frozen_base_with_the_weights(sharding, weight_shards, gradient_shards, state_shards):
    """The adapters are already fp32, so they have no master weights."""
    assert states(ask(layout=on(sharding), method="lora")) == {
        "weights": (BF16 * PARAMETERS + FP32 * ADAPTERS) // weight_shards,
        "gradients": FP32 * ADAPTERS // gradient_shards,
        "optimizer": 2 * FP32 * ADAPTERS // state_shards,
    }


def test_stages_1_and_2_cast_adapters_to_16_bits_and_keep_masters_for_them():
    """DeepSpeedEngine._cast_module_mixed_precision casts every parameter."""
    assert states(ask(layout=on("zero2"), method="lora")) == {
        "weights": BF16 * (PARAMETERS + ADAPTERS),
        "gradients": BF16 * ADAPTERS // GPUS,
        "optimizer": ADAM_WITH_MASTER_WEIGHTS * ADAPTERS // GPUS,
    }


@pytest.mark.parametrize(("sharding", "base_size"), [("fsdp", FP32), ("zero3", BF16)])
def test_a_base_loaded_in_fp32_stays_so_under_fsdp_and_is_cast_by_deepspeed(sharding, base_size):
    """DeepSpeedEngine._configure_distributed_model calls module.bfloat16()."""
    answer = ask(layout=on(sharding), method="lora", precision="bf16_mixed")
    assert answer["weights_bytes"] == (base_size * PARAMETERS + FP32 * ADAPTERS) // GPUS


def test_fsdp_shards_quantised_weights_as_they_are_stored():
    assert ask(layout=on("fsdp"), method="qlora")["weights_bytes"] == ask(method="qlora")["weights_bytes"] // GPUS


@pytest.mark.parametrize(
    ("sharding", "precision", "expected"),
    [
        ("ddp", "bf16_mixed", FP32 * PARAMETERS),
        ("zero1", "bf16_mixed", BF16 * PARAMETERS),
        ("zero2", "bf16_mixed", BF16 * PARAMETERS),
        ("zero3", "bf16_mixed", BF16 * SHARE),
        ("fsdp", "bf16_mixed", FP32 * SHARE),
        ("fsdp", "bf16", BF16 * SHARE),
    ],
)
def test_the_reference_model_is_sharded_only_where_weights_are(sharding, precision, expected):
    """TRL's prepare_deepspeed wraps it in stage 3 or else stage 0, in 16 bits. Its prepare_fsdp shards it as loaded."""
    assert part(ask(layout=on(sharding), stage="dpo", precision=precision), "reference_model") == expected


def test_paged_state_and_foreach_temporaries_are_sharded_with_the_state():
    paged, stateless = (ask(layout=on("fsdp"), optimizer=name) for name in ("paged_adamw_32bit", "sgd"))
    assert paged["required_bytes"] - stateless["required_bytes"] == 2 * FP32 * SHARE
    foreach = ask(LARGE, on("fsdp"), optimizer="adamw_foreach")
    assert part(foreach, "optimizer_temporaries") == FP32 * LARGE.parameters // GPUS


@pytest.mark.parametrize(
    "job",
    [
        {"optimizer": "adamw_foreach"},
        {},
        {"sequence_length": 4096},
        {"method": "lora"},
        {"loss": "in_place", "sequence_length": 4096},
    ],
)
def test_ddp_keeps_a_second_copy_of_the_gradients_in_buckets(job):
    """DistributedDataParallel's gradient_as_bucket_view is False by default. One GPU has no buckets."""
    answer = ask(layout=on("ddp", gpus=2), **job)
    assert part(answer, "communication_buffers") == answer["gradients_bytes"]
    assert answer["peak_allocated_bytes"] == ask(**job)["peak_allocated_bytes"] + answer["gradients_bytes"]


@pytest.mark.parametrize(("sharding", "lasting"), [("zero3", True), ("zero2", False), ("fsdp", False), ("ddp", False)])
def test_only_zero3_keeps_its_gradients_between_steps(sharding, lasting):
    """stage3.py allocates grad_partitions_flat_buffer once, in _setup_for_real_optimizer."""
    answer = ask(layout=on(sharding, per_device_eval_batch_size=4096), sequence_length=64)
    assert answer["peak_phase"] == "PEAK_PHASE_EVALUATION"
    assert part(answer, "gradients") == (answer["gradients_bytes"] if lasting else 0)
