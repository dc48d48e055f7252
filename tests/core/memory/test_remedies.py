"""Which changes are offered to a job that does not fit, and in what order.

memory.proto promises the least harmful first: changes that leave the results alone, then more hardware, then another
recipe. Each test sizes the card from the estimate of the change that it expects.
"""

import pytest

from tests.cases import call
from tests.core.memory.by_hand import GIB
from trainplan_service.server.catalog_files import load_catalog

LLAMA = {"model": "Llama-3.1-8B", "sequence_length": 2048}
SMALL_LLAMA = {"model": "Llama-3.2-1B", "sequence_length": 2048}
# No change that leaves the results alone is left to make to this job and layout.
LEAN, CHECKPOINTING = LLAMA | {"loss": "fused_linear"}, {"gradient_checkpointing": True}


def required(job, layout=None):
    return call("memory", job=job, layout=layout)["required_bytes"]


def remedies(job, layout, card_bytes=None):
    card = {"custom_gpu": {"memory_bytes": card_bytes}} if card_bytes else {}
    return call("memory", job=job, layout=layout | card)["remedies"]


def descriptions(job, layout, card_bytes=None):
    return [each["description"] for each in remedies(job, layout, card_bytes)]


def just_short(job, layout):
    return descriptions(job, layout, required(job, layout) - 1)


def test_a_job_that_fits_gets_none():
    assert remedies(LLAMA, {}, required(LLAMA)) == []


def test_harmless_changes_come_alone_in_order_and_four_at_most():
    job, layout = SMALL_LLAMA | {"attention": "eager"}, {"per_device_batch_size": 2, "gpu_count": 2}
    assert just_short(job, layout) == [
        "use micro batches of 1 with 2 accumulation steps",
        "use SDPA attention",
        "use a fused linear loss",
        "checkpoint every layer",
    ]
    assert just_short(SMALL_LLAMA, {"gpu_count": 2, "gradient_accumulation_steps": 2}) == [
        "use a fused linear loss",
        "checkpoint every layer",
        "shard the weights",
    ]


def test_a_remedy_holds_only_the_fields_to_change():
    job = LEAN | {"optimizer": "adamw_foreach"}
    after = required(LEAN, CHECKPOINTING)
    [remedy] = remedies(job, CHECKPOINTING, after)
    assert (remedy["description"], remedy["required_bytes"]) == ("use fused AdamW", after)
    assert remedy["job"]["optimizer"] == "OPTIMIZER_ADAMW_FUSED"
    assert "layout" not in remedy


def test_evaluation_is_cut_first():
    assert just_short(SMALL_LLAMA, {"per_device_eval_batch_size": 2, "gradient_checkpointing": True})[0] == (
        "evaluate one example at a time"
    )


def test_selective_checkpointing_becomes_full():
    layout = CHECKPOINTING | {"checkpoint_policy": "selective", "gradient_accumulation_steps": 2}
    [remedy] = remedies(LEAN, layout, required(LEAN, layout) - 1)
    assert remedy["layout"] == {"gradient_checkpointing": True, "checkpoint_policy": "CHECKPOINT_POLICY_FULL"}


@pytest.mark.parametrize(
    ("batch", "most_that_fits", "micro_batch"),
    [(12, 5, 4), (12, 6, 6), (12, 11, 6), (6, 2, 2), (7, 6, 1), (256, 200, 64), (130, 100, 26)],
)
def test_the_micro_batch_is_the_largest_divisor_that_fits_up_to_64(batch, most_that_fits, micro_batch):
    accumulation = {"gradient_accumulation_steps": 3}
    card_bytes = required(SMALL_LLAMA, accumulation | {"per_device_batch_size": most_that_fits})
    first = remedies(SMALL_LLAMA, accumulation | {"per_device_batch_size": batch}, card_bytes)[0]
    assert first["layout"] == {
        "per_device_batch_size": micro_batch,
        "gradient_accumulation_steps": 3 * batch // micro_batch,
    }


def test_a_batch_is_not_cut_into_more_steps_than_a_request_can_hold():
    layout = {"per_device_batch_size": 2, "gradient_accumulation_steps": 2**30}
    assert just_short(SMALL_LLAMA, layout) == ["use a fused linear loss", "checkpoint every layer"]


@pytest.mark.parametrize(
    ("job", "layout", "expected"),
    [
        ({"model": "gemma-2-2b", "sequence_length": 2048}, {}, ["use a fused linear loss", "checkpoint every layer"]),
        ({"model": "bert-base-uncased", "sequence_length": 512}, {}, ["checkpoint every layer"]),
        (SMALL_LLAMA, {"gpu_count": 2, "sharding": "zero3"}, ["use a fused linear loss", "checkpoint every layer"]),
        (
            SMALL_LLAMA,
            {"gpu_count": 2, "pipeline_parallel_size": 2},
            ["use a fused linear loss", "checkpoint every layer"],
        ),
    ],
)
def test_a_change_that_does_not_apply_is_not_offered(job, layout, expected):
    assert just_short(job, layout | {"gradient_accumulation_steps": 2}) == expected


def test_harmless_changes_are_combined_when_none_is_enough_alone():
    job = SMALL_LLAMA | {"sequence_length": 32768}
    card_bytes = required(job | {"loss": "fused_linear"}, CHECKPOINTING)
    assert descriptions(job, {}, card_bytes) == ["use a fused linear loss; checkpoint every layer"]


def test_then_come_a_larger_gpu_more_gpus_offload_and_another_recipe():
    """Full tuning of 8 billion parameters takes 16 bytes each, or 120 GiB: over an H100's 79, and within an H200's."""
    assert descriptions(LEAN, CHECKPOINTING | {"gpu": "h100"}) == [
        "use h200 GPUs",
        "shard with fsdp over 2 GPUs, which multiplies the batch by 2",
        "offload the optimizer to the host under ZeRO-3, which is slower",
        "train LoRA adapters",
    ]


def test_those_come_on_top_of_the_harmless_changes():
    found = descriptions(LLAMA, {"gpu": "h100"})
    assert found[-1] == "use a fused linear loss; checkpoint every layer; train LoRA adapters"


def test_a_larger_gpu_with_exactly_enough_room_is_offered(tmp_path):
    path = tmp_path / "catalog.yaml"
    path.write_text(f"gpus: [{{name: exact, memory_bytes: {required(LEAN, CHECKPOINTING)}}}]")
    catalog = load_catalog([str(path)])
    answer = call("memory", {"job": LEAN, "layout": CHECKPOINTING | {"gpu": "h100"}}, catalog)
    assert answer["remedies"][0]["description"] == "use exact GPUs"


def test_the_larger_gpu_is_the_smallest_that_has_room_and_can_run_the_job():
    """The job needs bf16, which a V100 lacks."""
    job = LEAN | {"method": "lora"}
    layout = CHECKPOINTING | {"gpu": "t4"}
    gpus = [each for each in call("gpus")["gpus"] if each["supports_bf16"]]
    needed = required(job, CHECKPOINTING)
    for share in (1, 0.5):
        roomy = [each for each in gpus if share * each["memory_bytes"] >= needed]
        smallest = min(roomy, key=lambda each: each["memory_bytes"])
        assert remedies(job, layout | {"usable_memory_fraction": share})[0]["layout"] == {"gpu": smallest["name"]}


@pytest.mark.parametrize(
    ("layout", "sharding", "gpus"),
    [
        ({"gpu_count": 2, "sharding": "fsdp"}, "fsdp", 4),
        ({"gpu_count": 3, "sharding": "fsdp"}, "fsdp", 12),
        ({"gpu_count": 2, "sharding": "zero3"}, "zero3", 8),
        ({"gpu_count": 2, "pipeline_parallel_size": 2}, "zero1", 4),
        ({"gpu_count": 2, "gpus_per_node": 4, "sharding": "fsdp"}, "fsdp", 8),
        ({"gpu_count": 512, "sharding": "fsdp"}, "fsdp", 1024),
    ],
)
def test_the_gpus_double_until_the_job_fits(layout, sharding, gpus):
    layout = layout | CHECKPOINTING
    card_bytes = required(LEAN, layout | {"gpu_count": gpus, "sharding": sharding})
    assert descriptions(LEAN, layout, card_bytes)[0] == (
        f"shard with {sharding} over {gpus} GPUs, which multiplies the batch by {gpus // layout['gpu_count']}"
    )


def test_more_gpus_must_fill_whole_nodes_and_number_at_most_1024():
    for layout in ({"gpu_count": 2, "gpus_per_node": 3}, {"gpu_count": 1024}):
        found = just_short(LEAN, layout | CHECKPOINTING | {"sharding": "fsdp"})
        assert found
        assert not any("GPUs" in each for each in found)


@pytest.mark.parametrize(
    ("job", "change", "description"),
    [
        ({}, {"optimizer": "adamw_8bit"}, "use 8-bit AdamW"),
        ({"optimizer": "paged_adamw_32bit"}, {"optimizer": "adamw_8bit"}, "use 8-bit AdamW"),
        ({}, {"method": "lora", "precision": "bf16"}, "train LoRA adapters"),
        ({"precision": "bf16_mixed"}, {"method": "lora", "precision": "bf16"}, "train LoRA adapters"),
        ({"precision": "fp16_mixed"}, {"method": "lora", "precision": "fp16"}, "train LoRA adapters"),
        ({}, {"method": "qlora", "precision": "bf16"}, "train QLoRA adapters"),
        ({"method": "lora"}, {"method": "qlora"}, "train QLoRA adapters"),
        ({"model": "Qwen3-30B-A3B"}, {"method": "qlora", "quantize_experts": True}, "use QLoRA with quantised experts"),
    ],
)
def test_the_last_resort_is_the_mildest_recipe_that_fits(job, change, description):
    card_bytes = required(LEAN | job | change, CHECKPOINTING)
    last = remedies(LEAN | job, CHECKPOINTING, card_bytes)[-1]
    assert (last["description"], last["required_bytes"]) == (description, card_bytes)


def test_nothing_is_offered_when_nothing_would_fit():
    assert remedies(LLAMA, {}, GIB) == []
