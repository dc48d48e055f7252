"""What moving state to host memory costs. The source is Ren et al., ZeRO-Offload, sections 3 and 4."""

import pytest

from tests.core.speed.toy import (
    ARITHMETIC,
    BF16,
    DPO,
    HIDDEN,
    LAYERS,
    LENGTH,
    LORA,
    LORA_PARAMETERS,
    PARAMETERS,
    checkpointing,
    close,
    estimate,
    seconds,
)

# docs/formulas.md, "Offload". Both figures are assumed, not fitted.
HOST_LINK = 12e9  # bytes a second
HOST_ADAM = 0.22 / 1e9  # seconds for a parameter

COPY = PARAMETERS * BF16 / HOST_LINK  # seconds to move the weights, or their gradients, one way
UPDATE = PARAMETERS * HOST_ADAM


def test_gradients_go_out_after_each_micro_batch_and_weights_come_back_after_the_hosts_update():
    answer = estimate(ARITHMETIC, sharding="zero2", offload="optimizer", gradient_accumulation_steps=5)
    assert answer.communication_seconds == close(5 * COPY + UPDATE + COPY)


@pytest.mark.parametrize("nodes", [1, 3])
def test_each_gpu_has_its_own_link_but_a_nodes_gpus_share_the_host(nodes):
    gpus = 4 * nodes
    found = seconds({}, gpu_count=gpus, gpus_per_node=4, sharding="zero2", offload="optimizer")
    assert found == close(2 * COPY / gpus + UPDATE / nodes)


@pytest.mark.parametrize(("job", "fetches"), [({}, 2), (DPO, 3)])
def test_offloaded_weights_are_fetched_for_each_pass(job, fetches):
    """Rajbhandari et al., ZeRO-Infinity, section 4.1."""
    found = seconds({}, job, gpu_count=4, sharding="zero3", offload="all", gradient_accumulation_steps=5)
    assert found == close(5 * (fetches + 1) * COPY / 4 + UPDATE + COPY / 4)


def test_only_what_is_trained_goes_to_the_hosts_optimizer():
    expected = LORA_PARAMETERS * (2 * BF16 / HOST_LINK + HOST_ADAM)
    assert seconds({}, LORA, sharding="zero2", offload="optimizer") == close(expected)


def test_offloaded_checkpoints_go_out_and_come_back_behind_computing():
    """layout.proto: the policy keeps each layer's input in host memory."""
    inputs = LAYERS * 3 * LENGTH * HIDDEN * BF16
    layout = checkpointing("offload") | {"per_device_batch_size": 3}
    assert estimate({}, **layout).communication_seconds == close(2 * inputs / HOST_LINK)
    assert estimate(ARITHMETIC, **layout).communication_seconds == close(0)


def test_offloaded_checkpoints_add_to_context_parallelisms_transfers():
    inputs = LAYERS * LENGTH / 2 * HIDDEN * BF16
    on, layout = {"nvlink_share": 1}, {"gpu_count": 2, "context_parallel_size": 2}
    added = seconds(on, **layout, **checkpointing("offload")) - seconds(on, **layout, **checkpointing("full"))
    assert added == close(2 * inputs / HOST_LINK)
