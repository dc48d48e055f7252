"""From the peak to what a card must have, and from that to the verdict and the largest batch."""

import pytest

from tests.cases import call
from tests.core.memory.by_hand import FP32, GIB, MIB, PURE_BF16, TINY, WORDY, ask
from tests.core.memory.test_allocator import holes_of

# The upper figures of Stas Bekman's Machine Learning Engineering: 0.9 GiB for the context, and 1.5 GiB for NCCL.
CUDA_CONTEXT, NCCL = 920 * MIB, 1536 * MIB
JOB = PURE_BF16 | {"sequence_length": 1024}


def card(size, **layout):
    return {"custom_gpu": {"memory_bytes": size}} | layout


@pytest.mark.parametrize(
    ("layout", "job", "outside"),
    [
        ({}, {}, CUDA_CONTEXT),
        ({"gpu_count": 2}, {}, CUDA_CONTEXT + NCCL),
        ({}, {"optimizer": "paged_adamw_32bit"}, CUDA_CONTEXT + 2 * FP32 * WORDY.parameters),
    ],
)
def test_required_is_the_peak_and_what_pytorch_does_not_count(layout, job, outside):
    answer = ask(WORDY, layout, **JOB, **job)
    allowance = sum(holes_of(layout, **job).values())
    assert answer["required_bytes"] == answer["peak_allocated_bytes"] + outside + allowance


def test_an_uneven_pipeline_is_charged_the_most_paged_state():
    layout = {"gpu_count": 3, "pipeline_parallel_size": 3}
    largest_stage = TINY.embedding_parameters + 2 * TINY.layer_parameters
    answer = ask(TINY, layout, optimizer="paged_adamw_32bit", **JOB)
    outside = CUDA_CONTEXT + NCCL + 2 * FP32 * largest_stage
    allowance = sum(holes_of(layout, TINY, optimizer="paged_adamw_32bit").values())
    assert answer["required_bytes"] == answer["peak_allocated_bytes"] + outside + allowance


def test_only_the_allowance_for_fragmentation_lies_between_fits_and_does_not_fit():
    answer = ask(WORDY, **JOB)
    required, without_allowance = answer["required_bytes"], answer["peak_allocated_bytes"] + CUDA_CONTEXT
    verdicts = {
        required: "VERDICT_FITS",
        required - 1: "VERDICT_TIGHT",
        without_allowance: "VERDICT_TIGHT",
        without_allowance - 1: "VERDICT_DOES_NOT_FIT",
    }
    assert {size: ask(WORDY, card(size), **JOB)["verdict"] for size in verdicts} == verdicts


@pytest.mark.parametrize("batch", [1, 2, 3, 7, 8, 9])
@pytest.mark.parametrize("length", [1021, 1024])
def test_the_largest_batch_changes_at_the_very_byte(batch, length):
    job = JOB | {"sequence_length": length}
    required = ask(WORDY, {"per_device_batch_size": batch}, **job)["required_bytes"]
    assert ask(WORDY, card(required), **job)["max_per_device_batch_size"] == batch
    assert ask(WORDY, card(required - 1), **job)["max_per_device_batch_size"] == batch - 1


def test_no_batch_fits_if_evaluation_does_not():
    assert ask(WORDY, card(8 * GIB), **JOB)["max_per_device_batch_size"] > 1
    assert ask(WORDY, card(8 * GIB, per_device_eval_batch_size=64), **JOB)["max_per_device_batch_size"] == 0


def test_the_largest_batch_stops_at_the_largest_int32():
    assert ask(TINY, card(2**53 - 1))["max_per_device_batch_size"] == 2**31 - 1


def test_the_usable_share_is_taken_as_the_decimal_that_was_typed():
    """In floating point, 0.29 x 100 is 28.999999999999996."""
    assert ask(layout=card(100, usable_memory_fraction=0.29))["usable_bytes"] == 29
    assert ask(layout=card(100))["usable_bytes"] == 100


def test_without_a_gpu_there_is_no_verdict():
    answer = ask()
    assert not {"verdict", "usable_bytes", "max_per_device_batch_size"} & answer.keys()
    assert answer["remedies"] == answer["explanation"] == []


def test_the_explanation_leads_from_the_parts_to_the_verdict():
    request = {"job": {"model": "Llama-3.1-8B", "sequence_length": 4096}, "layout": card(200 * GIB, gpu_count=2)}
    answer = call("memory", request, explain=True)
    sizes = {item["name"].replace("_", " "): item["bytes"] for item in answer["breakdown"]} | {
        "peak allocated": answer["peak_allocated_bytes"],
        "outside PyTorch's count": CUDA_CONTEXT + NCCL,
        "fragmentation": answer["required_bytes"] - answer["peak_allocated_bytes"] - CUDA_CONTEXT - NCCL,
        "required": answer["required_bytes"],
    }
    rows = {row["quantity"]: row for row in answer["explanation"]}
    assert list(rows) == ["parameters", *sizes, "verdict"]
    assert rows["parameters"]["value"] == f"{answer['parameter_count']:,}"
    for name, size in sizes.items():
        assert float(rows[name]["value"].removesuffix(" GiB")) == pytest.approx(size / GIB, abs=0.05)
    assert "backward phase" in rows["peak allocated"]["formula"]
    assert "200.0" in rows["verdict"]["formula"]
    assert rows["verdict"]["value"] == answer["verdict"].removeprefix("VERDICT_").lower()
