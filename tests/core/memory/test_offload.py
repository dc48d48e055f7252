"""What offloading takes off each GPU, and what it puts in each node's host memory."""

import pytest

from tests.core.memory.by_hand import BF16, FP32, PURE_BF16, TINY, WORDY, ask, part, states

GPUS = 4
PARAMETERS = TINY.parameters
# ZeRO-Offload (Ren et al. 2021, section 4.1) steps on the host, on fp32 weights, gradients and both moments.
STEPPED_ON_THE_HOST = 4 * FP32
# Stages 1 and 2 add the updated weights, and a staging buffer for each GPU. Stage 3 adds the summed gradients.
STAGING = GPUS * BF16 * TINY.hidden * TINY.mlp
IN_16_BITS = dict.fromkeys(("zero1", "zero2"), BF16 * PARAMETERS + STAGING) | {"zero3": BF16 * PARAMETERS, "fsdp": 0}


def offloading(sharding, offload, **layout):
    """Every tensor is sharded, and no block is rounded up to be pinned."""
    engine = {"param_persistence_threshold": 0, "pin_memory": False}
    return {"gpu_count": GPUS, "sharding": sharding, "offload": offload, "engine": engine} | layout


def test_nothing_is_on_the_host_by_default():
    assert (
        ask(layout={"gpu_count": GPUS, "sharding": "zero3", "gradient_checkpointing": True})["host_memory_bytes"] == 0
    )


@pytest.mark.parametrize(
    ("sharding", "weights", "gradients"),
    [
        ("zero1", BF16 * PARAMETERS, BF16 * PARAMETERS),
        ("zero2", BF16 * PARAMETERS, 0),
        ("zero3", BF16 * PARAMETERS // GPUS, 0),
        ("fsdp", FP32 * PARAMETERS // GPUS, FP32 * PARAMETERS // GPUS),
    ],
)
def test_offloading_the_optimizer(sharding, weights, gradients):
    """From stage 2, DeepSpeed sends each gradient to the host as soon as it is reduced."""
    answer = ask(layout=offloading(sharding, "optimizer"))
    assert states(answer) == {"weights": weights, "gradients": gradients, "optimizer": 0}
    assert answer["host_memory_bytes"] == STEPPED_ON_THE_HOST * PARAMETERS + IN_16_BITS[sharding]


def test_one_gpu_with_offload_computes_on_16_bit_weights():
    answer = ask(layout=offloading("zero2", "optimizer", gpu_count=1), precision="bf16_mixed")
    assert states(answer) == {"weights": BF16 * PARAMETERS, "gradients": 0, "optimizer": 0}


@pytest.mark.parametrize(("stage", "models"), [("sft", 1), ("dpo", 2)])
def test_offloading_all_moves_the_weights_and_the_reference_too(stage, models):
    """ZeRO-Infinity (Rajbhandari et al. 2021, section 5.1.1) keeps the 16-bit shards on the host as well."""
    answer = ask(layout=offloading("zero3", "all"), stage=stage)
    assert states(answer) == {"weights": 0, "gradients": 0, "optimizer": 0}
    assert part(answer, "reference_model") == 0
    assert answer["host_memory_bytes"] == (STEPPED_ON_THE_HOST + models * BF16) * PARAMETERS + IN_16_BITS["zero3"]


def test_fsdp_with_everything_offloaded_keeps_no_state_on_the_gpu():
    """PyTorch's CPUOffload(offload_params=True) moves the gradients too."""
    assert states(ask(layout=offloading("fsdp", "all"))) == {"weights": 0, "gradients": 0, "optimizer": 0}


def test_a_node_hosts_only_its_own_gpus_shares():
    nodes = 2
    answer = ask(layout=offloading("zero2", "optimizer", gpus_per_node=GPUS // nodes))
    assert answer["host_memory_bytes"] == (STEPPED_ON_THE_HOST * PARAMETERS + IN_16_BITS["zero2"]) // nodes


@pytest.mark.parametrize("optimizer", ["adamw_foreach", "adafactor", "paged_adamw_32bit"])
def test_an_offloaded_optimizer_costs_the_gpu_nothing(optimizer):
    layout = offloading("zero2", "optimizer")
    assert (
        ask(WORDY, layout, optimizer=optimizer)["required_bytes"]
        == ask(WORDY, layout, optimizer="sgd")["required_bytes"]
    )


@pytest.mark.parametrize(("stage", "rows"), [("sft", 1), ("dpo", 2)])
def test_offloaded_checkpoints_are_each_layers_input_for_every_gpu_of_the_node(stage, rows):
    batch, length = 3, 1024
    layout = {
        "gpu_count": GPUS,
        "per_device_batch_size": batch,
        "gradient_checkpointing": True,
        "checkpoint_policy": "offload",
    }
    answer = ask(WORDY, layout, sequence_length=length, stage=stage, **PURE_BF16)
    assert part(answer, "checkpoints") == 0
    assert answer["host_memory_bytes"] == GPUS * batch * rows * length * WORDY.layers * BF16 * WORDY.hidden


def test_a_pipeline_offloads_the_checkpoints_of_every_micro_batch_in_flight():
    stages, length = 2, 1024
    layout = {"gpu_count": stages, "pipeline_parallel_size": stages, "gradient_accumulation_steps": 8}
    layout |= {"gradient_checkpointing": True, "checkpoint_policy": "offload"}
    first_stage = stages * length * (TINY.layers // stages) * BF16 * TINY.hidden
    # Every GPU of the node is charged as the first stage, which has the most in flight.
    assert ask(TINY, layout, sequence_length=length, **PURE_BF16)["host_memory_bytes"] == stages * first_stage
