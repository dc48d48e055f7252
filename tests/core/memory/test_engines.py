"""Each engine's buffers, step and host memory, worked out from its source."""

import pytest

from tests.core.memory.by_hand import BF16, FP32, TINY, Llama, ask, part

LARGE = Llama(hidden=2048, mlp=8192, layers=48, vocabulary=65536)
PARAMETERS, EMBEDDING = LARGE.parameters, LARGE.embedding_parameters
LAYER, ROOT = LARGE.layer_parameters, LARGE.outer_parameters
MATRIX = LARGE.hidden * LARGE.mlp  # the largest tensor of a layer
BUCKET = 2 * 10**8  # in the DeepSpeed file that trainplan writes
FP64 = 8


def on(sharding, gpus=64, offload="none", accumulation=1, **engine):
    layout = {"gpu_count": gpus, "sharding": sharding, "offload": offload, "engine": engine}
    return layout | {"gradient_accumulation_steps": accumulation}


def buffers(layout, model=LARGE, **job):
    return part(ask(model, layout, **job), "communication_buffers")


def peak(layout, model=LARGE, **job):
    return ask(model, layout, **job)["peak_allocated_bytes"]


def host_per_gpu(layout, **job):
    return ask(LARGE, layout | {"gpus_per_node": 1}, **job)["host_memory_bytes"]


@pytest.mark.parametrize(
    ("sharding", "overlap", "buckets"), [("zero1", False, 1), ("zero2", True, 2), ("zero3", True, 1)]
)
def test_a_bucket_is_allocated_whole_even_for_a_small_lora(sharding, overlap, buckets):
    small, large = (on(sharding, reduce_bucket_size=size, overlap_comm=overlap) for size in (BUCKET, 3 * BUCKET))
    assert peak(large, TINY, method="lora") - peak(small, TINY, method="lora") == buckets * BF16 * 2 * BUCKET


@pytest.mark.parametrize(("accumulation", "own_copies"), [(1, 1), (2, 2)])
def test_stage_2_copies_a_bucket_and_keeps_every_gradient_that_reaches_into_its_partition(accumulation, own_copies):
    """stage_1_and_2.py: allreduce_bucket flattens, and each backward pass allocates a new grads_in_partition."""
    own, share = EMBEDDING + MATRIX, PARAMETERS // 64
    layout = on("zero2", accumulation=accumulation, reduce_bucket_size=4 * BUCKET)
    assert buffers(layout) == BF16 * (2 * 4 * BUCKET + own_copies * own - share)


def test_without_contiguous_gradients_there_is_no_bucket_to_allocate():
    layout = on("zero2", contiguous_gradients=False)
    assert peak(layout, TINY) < 3 * BF16 * TINY.parameters + FP32 * TINY.parameters


@pytest.mark.parametrize(("overlap", "accumulation", "whole"), [(False, 1, True), (True, 2, True), (True, 1, False)])
def test_stage_1_keeps_whole_gradients_unless_it_reduces_as_they_come(overlap, accumulation, whole):
    answer = ask(LARGE, on("zero1", accumulation=accumulation, overlap_comm=overlap))
    assert answer["gradients_bytes"] == BF16 * (PARAMETERS if whole else PARAMETERS // 64)


@pytest.mark.parametrize("sharding", ["zero1", "zero2"])
def test_the_step_joins_the_partitions_gradients_and_casts_them(sharding):
    answer = ask(LARGE, on(sharding, gpus=2))
    assert part(answer, "gradients") == BF16 * PARAMETERS // 2
    assert part(answer, "optimizer_temporaries") == BF16 * MATRIX + (BF16 + FP32) * PARAMETERS // 2


def test_a_gradients_norm_is_taken_in_fp64():
    answer = ask(LARGE, on("zero2", gpus=32, reduce_bucket_size=1))
    share = PARAMETERS // 32
    assert part(answer, "optimizer_temporaries") == BF16 * (EMBEDDING + MATRIX - share) + FP64 * share


@pytest.mark.parametrize(("optimizer", "size"), [("adamw_fused", BF16 + FP32), ("adamw_foreach", 2 * FP32)])
def test_stage_3_steps_one_sub_group_at_a_time(optimizer, size):
    """A sub-group ends with the tensor that fills it."""
    answer = ask(LARGE, on("zero3", gpus=2, param_persistence_threshold=0), optimizer=optimizer)
    assert part(answer, "optimizer_temporaries") == size * (10**9 + EMBEDDING // 2)


def test_stage_3_gathers_until_the_live_limit_or_half_the_reuse_distance():
    def with_limits(live, distance):
        return peak(on("zero3", max_live_parameters=live, max_reuse_distance=distance))

    assert with_limits(2 * 10**9, 0) - with_limits(10**9, 0) == BF16 * 10**9
    assert with_limits(0, 4 * 10**9) - with_limits(0, 2 * 10**9) == BF16 * 10**9
    assert with_limits(10**12, 0) == with_limits(10**11, 0)
    assert peak(on("zero3", prefetch_bucket_size=0, max_reuse_distance=0)) == with_limits(0, 0)


@pytest.mark.parametrize(("threshold", "whole"), [(2047, 0), (2048, (2 * 48 + 1) * 2048), (10**10, PARAMETERS)])
def test_tensors_up_to_the_persistence_threshold_stay_whole(threshold, whole):
    answer = ask(LARGE, on("zero3", param_persistence_threshold=threshold))
    assert answer["weights_bytes"] == BF16 * (PARAMETERS // 64 + whole)


@pytest.mark.parametrize("layout", [on("zero2"), on("zero3"), on("fsdp", fsdp_version=1)])
def test_adafactor_cannot_factor_a_flat_shard(layout):
    with_state, without = (ask(LARGE, layout, optimizer=name)["optimizer_bytes"] for name in ("adafactor", "sgd"))
    assert with_state - without == FP32 * PARAMETERS // 64


def test_fsdp2_holds_the_root_two_layers_and_their_gradients_in_the_backward_pass():
    head = ROOT - EMBEDDING
    assert buffers(on("fsdp"), TINY) == BF16 * (
        TINY.outer_parameters + 4 * TINY.layer_parameters + TINY.outer_parameters - TINY.embedding_parameters
    )
    assert buffers(on("fsdp", fsdp_version=1)) == BF16 * (ROOT + head + ROOT)


def test_fsdp2_has_the_root_twice_as_it_first_gathers():
    adapters = LARGE.layer_adapter_parameters()
    assert buffers(on("fsdp", fsdp_version=2), method="lora") == 2 * BF16 * (ROOT + LAYER + adapters)


def test_without_resharding_all_the_weights_are_whole():
    assert buffers(on("fsdp", reshard_after_forward=False)) == BF16 * (PARAMETERS + ROOT - EMBEDDING + 2 * LAYER)


@pytest.mark.parametrize(("accumulation", "size"), [(1, FP32 * PARAMETERS // 64), (2, BF16 * PARAMETERS)])
def test_no_sync_keeps_whole_gradients_in_16_bits(accumulation, size):
    assert ask(LARGE, on("fsdp", accumulation=accumulation, keep_whole_gradients=True))["gradients_bytes"] == size


@pytest.mark.parametrize(
    ("layout", "method", "name"),
    [
        (on("fsdp"), "full", "FSDP2"),
        (on("fsdp"), "lora", "FSDP1"),
        (on("hybrid"), "full", "FSDP1"),
        (on("fsdp", fsdp_version=2), "lora", "FSDP2"),
    ],
)
def test_the_answer_says_which_fsdp_is_assumed(layout, method, name):
    assert any(each.startswith(name) for each in ask(TINY, layout, method=method)["assumptions"])


@pytest.mark.parametrize(
    ("sharding", "in_bf16", "whole", "sharded"),
    [("ddp", False, 18, 0), ("ddp", True, 20, 0), ("zero1", False, 6, 12), ("zero1", True, 4, 16)],
)
def test_megatrons_bytes_for_each_parameter(sharding, in_bf16, whole, sharded):
    """The table in Megatron's guide to its distributed optimizer, where d is the data-parallel size."""
    layout = on(sharding, gpus=4, grad_reduce_in_bf16=in_bf16) | {"tensor_parallel_size": 2}
    data_parallel = 2
    assert peak(layout) == pytest.approx((whole + sharded / data_parallel) * PARAMETERS / 2, rel=0.01)


@pytest.mark.parametrize(
    ("layout", "size"),
    [
        (on("zero2", offload="optimizer", pin_memory=False), 4 * FP32 + BF16),
        (on("zero2", offload="optimizer", accumulation=2, pin_memory=False), 4 * FP32 + 2 * BF16),
        (on("zero3", offload="optimizer", pin_memory=False), 4 * FP32 + BF16),
        (on("zero3", offload="all", pin_memory=False), 4 * FP32 + 2 * BF16),
        (on("fsdp", offload="all", pin_memory=False), 4 * FP32),
    ],
)
def test_the_host_has_fp32_weights_gradients_and_moments_and_each_engines_16_bit_buffers(layout, size):
    staging = BF16 * EMBEDDING if layout["sharding"] == "zero2" else 0
    assert host_per_gpu(layout) == size * PARAMETERS // 64 + staging


def test_pinned_blocks_are_rounded_up_to_a_power_of_two():
    share = PARAMETERS // 64
    assert 2**25 < share < 2**26
    pinned = (2 * FP32 + BF16) * 2**26
    assert host_per_gpu(on("zero3", offload="optimizer")) == pinned + 2 * FP32 * share
