"""What each sharding sends between replicas, when, over which links, and how much of it computing hides.

A ring all-gather or reduce-scatter among n GPUs sends (n - 1) / n of the bytes through each link, and an all-reduce is
one of each (NVIDIA's nccl-tests, doc/PERFORMANCE.md). The volumes are those of Rajbhandari et al., ZeRO, section 7.
"""

import pytest

from tests.core.speed.toy import (
    ARITHMETIC,
    BF16,
    DPO,
    FP32,
    FULL_PRECISION,
    LAYER_WEIGHTS,
    LAYERS,
    LORA,
    LORA_PARAMETERS,
    MIXED,
    NVLINK,
    PARAMETERS,
    ROW_SECONDS,
    close,
    estimate,
)

LINKS = {"nvlink_share": 0.5, "pcie_share": 0.25, "network_share": 0.8}
INSIDE = 0.5 * NVLINK  # bytes a second
NETWORK_GBPS = 400
NETWORK = 0.8 * 50e9  # bytes a second, for a whole node
MODEL = PARAMETERS * BF16  # bytes


def ring(size, gpus, bytes_per_second=INSIDE):
    return size * (gpus - 1) / gpus / bytes_per_second


def waiting(job=None, gpu=None, **layout):
    """With no computing to hide behind, every transfer shows in full."""
    return estimate(LINKS, job, gpu, **layout).communication_seconds


@pytest.mark.parametrize("sharding", ["ddp", "zero1", "zero2", "zero3", "fsdp", "hybrid"])
def test_one_gpu_sends_nothing(sharding):
    assert waiting(sharding=sharding) == 0


@pytest.mark.parametrize("gpus", [2, 3, 8])
def test_ddp_all_reduces_the_gradients(gpus):
    assert waiting(gpu_count=gpus) == close(2 * ring(MODEL, gpus))


@pytest.mark.parametrize(
    ("sharding", "per_micro_batch", "per_step"),
    [
        ("ddp", 0, 2),
        ("zero1", 0, 2 + 1),  # DeepSpeed all-reduces where the paper reduce-scatters, and then gathers the weights.
        ("zero2", 1, 1),
        ("zero3", 3, 0),
        ("fsdp", 3, 0),
        ("hybrid", 3, 0),
    ],
)
def test_rings_for_each_micro_batch_and_for_each_step(sharding, per_micro_batch, per_step):
    answer = estimate(LINKS, gpu_count=4, sharding=sharding, gradient_accumulation_steps=5, per_device_batch_size=3)
    assert answer.communication_seconds == close((5 * per_micro_batch + per_step) * ring(MODEL, 4))
    assert answer.step_seconds == close(answer.communication_seconds)


def test_dpo_gathers_sharded_weights_once_more_for_the_reference():
    assert waiting(DPO, gpu_count=4, sharding="fsdp") == close(4 * ring(MODEL, 4))


@pytest.mark.parametrize(
    ("job", "sharding", "sent"),
    [
        (MIXED, "ddp", 2 * PARAMETERS * FP32),
        (MIXED, "zero1", 3 * PARAMETERS * BF16),
        (MIXED, "zero2", 2 * PARAMETERS * BF16),
        (MIXED, "fsdp", 3 * PARAMETERS * BF16),
        (FULL_PRECISION, "fsdp", 3 * PARAMETERS * FP32),
        (LORA, "ddp", 2 * LORA_PARAMETERS * FP32),
        (LORA, "zero2", 2 * LORA_PARAMETERS * BF16),
    ],
)
def test_ddp_sends_gradients_as_it_keeps_them_and_sharding_engines_as_they_compute_them(job, sharding, sent):
    """docs/formulas.md, "Memory", for what is kept; FSDP's MixedPrecision and DeepSpeed's bf16 for what is sent."""
    assert waiting(job, gpu_count=4, sharding=sharding) == close(ring(sent, 4))


def test_fsdp_gathers_frozen_weights_as_they_are_stored_and_scatters_only_the_adapters_gradients():
    """Dettmers et al., QLoRA, section 3: NF4 is half a byte a weight, and an fp32 scale for each 64."""
    quantised = LAYERS * LAYER_WEIGHTS
    weights = quantised * (1 / 2 + 4 / 64) + (PARAMETERS - quantised) * BF16 + LORA_PARAMETERS * FP32
    job = LORA | {"method": "qlora", "quantization": "nf4"}
    assert waiting(job, gpu_count=4, sharding="fsdp") == close(ring(2 * weights + LORA_PARAMETERS * BF16, 4))


@pytest.mark.parametrize(
    ("job", "sharding", "bytes_per_parameter"),
    [({}, "ddp", 2 * BF16), ({}, "fsdp", 3 * BF16), (MIXED, "ddp", 2 * FP32), (MIXED, "zero1", 2 * FP32 + BF16)],
)
def test_replicas_of_a_split_model_send_only_their_slice(job, sharding, bytes_per_parameter):
    """Megatron-LM's arguments.py reduces gradients in fp32 where the weights are mixed."""
    sent = PARAMETERS / 2 * bytes_per_parameter
    assert waiting(job, gpu_count=8, tensor_parallel_size=2, sharding=sharding) == close(ring(sent, 4))


@pytest.mark.parametrize(("gb_s", "share"), [(32, 0.25), (64, 0.25), (65, 0.5)])
def test_a_link_no_faster_than_pcie_5_is_taken_for_pcie(gb_s, share):
    """Sixteen lanes of PCIe 5 carry 64 GB/s each way."""
    gpu = {"interconnect_gb_s_one_way": gb_s}
    assert waiting(gpu=gpu, gpu_count=2) == close(2 * ring(MODEL, 2, share * gb_s * 1e9))


def test_a_collective_goes_round_inside_each_node_and_then_across_nodes():
    """docs/formulas.md, "Transfers". Each of a node's GPUs takes a quarter across, on a quarter of the network."""
    inside = ring(MODEL, 4)
    across = ring(MODEL / 4, 3, NETWORK / 4)
    assert waiting(gpu_count=12, gpus_per_node=4, network_gbps=NETWORK_GBPS) == close(2 * (inside + across))


def test_nodes_of_one_gpu_use_only_the_network():
    assert waiting(gpu_count=3, gpus_per_node=1, network_gbps=NETWORK_GBPS) == close(2 * ring(MODEL, 3, NETWORK))


@pytest.mark.parametrize(("sharding", "rings"), [("ddp", 2), ("zero1", 3), ("zero2", 2), ("fsdp", 3)])
@pytest.mark.parametrize("per_node", [2, 4])
def test_replicas_are_in_different_nodes_when_tensor_parallelism_fills_one(sharding, rings, per_node):
    """Narayanan et al., Efficient Large-Scale Training, section 3.2: tensor-parallel ranks are neighbours."""
    layout = {"gpu_count": 12, "gpus_per_node": per_node, "tensor_parallel_size": 4, "network_gbps": NETWORK_GBPS}
    assert waiting(sharding=sharding, **layout) == close(rings * ring(MODEL / 4, 3, NETWORK / per_node))


def test_hybrid_sharding_sends_only_its_shard_of_the_gradients_across_nodes():
    """Zhao et al., PyTorch FSDP, section 3.2.2."""
    inside = 3 * ring(MODEL, 4)
    across = 2 * ring(MODEL / 4, 3, NETWORK / 4)
    layout = {"gpu_count": 12, "gpus_per_node": 4, "network_gbps": NETWORK_GBPS}
    assert waiting(sharding="hybrid", **layout) == close(inside + across)


@pytest.mark.parametrize(("per_node", "gbps"), [(2, 400), (8, 1600), (16, 1600)])
def test_an_unstated_network_is_the_gpus_typical_one_for_a_node_of_eight(per_node, gbps):
    """catalog.proto, typical_network_gbps. A smaller node gets its share."""
    layout = {"gpu_count": 32, "gpus_per_node": per_node}
    assumed = estimate(LINKS, gpu={"typical_network_gbps": 1600}, **layout)
    assert assumed.communication_seconds == close(waiting(network_gbps=gbps, **layout))
    assert f"Each node has a network of {gbps:,} Gb/s." in assumed.assumptions


def overlapped(rows, **layout):
    on = LINKS | ARITHMETIC | {"overlap_loss": 0.1}
    return estimate(on, gpu_count=4, per_device_batch_size=rows, **layout)


@pytest.mark.parametrize("rows", [1, 50], ids=["transfers are longer", "computing is longer"])
def test_a_micro_batch_takes_the_longer_of_computing_and_transfers_and_a_share_of_the_shorter(rows):
    """constants.py, overlap_loss. The links are slowed so that one row cannot hide them."""
    computing, transfers = rows * ROW_SECONDS, 3 * ring(MODEL, 4, 0.5 * 100e9)
    answer = overlapped(rows, gpu={"interconnect_gb_s_one_way": 100}, sharding="fsdp")
    assert ROW_SECONDS < transfers < 50 * ROW_SECONDS
    assert answer.step_seconds == close(max(computing, transfers) + 0.1 * min(computing, transfers))
    assert answer.compute_seconds == close(computing)
    assert answer.idle_seconds == close(0)


def test_ddp_hides_its_all_reduce_behind_the_last_backward_pass_alone():
    """Li et al., PyTorch Distributed, sections 3.2.3 and 3.2.4. Backward is two thirds of a micro batch."""
    backward, transfers = 2 / 3 * ROW_SECONDS, 2 * ring(MODEL, 4, 0.5 * 100e9)
    answer = overlapped(1, gpu={"interconnect_gb_s_one_way": 100}, gradient_accumulation_steps=5)
    assert answer.communication_seconds == close(transfers - backward + 0.1 * backward)


def test_zero1_hides_nothing():
    """docs/formulas.md, "Transfers"."""
    assert overlapped(50, sharding="zero1").communication_seconds == close(3 * ring(MODEL, 4))
