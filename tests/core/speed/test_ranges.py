"""The 80% range around a speed, and its warnings. docs/accuracy.md says which settings published runs check.

The multiples are chosen, not derived, so they are restated here: a change to one should be a deliberate one.
"""

import pytest

from tests.cases import call, codes
from tests.core.speed.toy import FULL_PRECISION, GPU, JOB, checkpointing, close

ONE_NODE = (0.82, 1.13)
MANY_NODES = (0.8, 1.115)
THIN = (0.6, 1.35)
UNRELIABLE = (0.2, 1.115)


def answer_for(job=None, **layout):
    return call("throughput", job=JOB | (job or {}), layout={"gpu": "h100"} | layout)


def multiples(answer):
    rate = answer["tokens_per_second_per_gpu"]
    return answer["tokens_per_second_per_gpu_low"] / rate, answer["tokens_per_second_per_gpu_high"] / rate


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({}, ONE_NODE),
        ({"gpu": "a100-40gb"}, ONE_NODE),
        ({"gpu": "h200", "gpu_count": 8, "sharding": "fsdp", "gradient_checkpointing": True}, ONE_NODE),
        ({"gpu_count": 16}, MANY_NODES),
        ({"gpu_count": 4, "tensor_parallel_size": 4}, MANY_NODES),
        ({"gpu_count": 8, "gpus_per_node": 4, "tensor_parallel_size": 4}, MANY_NODES),
        ({"gpu_count": 8, "pipeline_parallel_size": 2}, MANY_NODES),
    ],
)
def test_well_measured_settings_have_a_narrow_range_and_no_warning(layout, expected):
    answer = answer_for(**layout)
    assert multiples(answer) == close(expected)
    assert answer["warnings"] == []


@pytest.mark.parametrize(
    ("job", "layout", "named"),
    [
        ({"task": "sequence_classification"}, {}, "sequence classification"),
        ({}, {"gpu": "l40s"}, "l40s"),
        ({}, {"gpu": None, "custom_gpu": GPU}, "a custom GPU"),
        ({}, {"sharding": "zero2", "offload": "optimizer"}, "offload"),
        ({}, checkpointing("offload"), "offload"),
        ({}, {"gpu_count": 2, "context_parallel_size": 2}, "context parallelism"),
        ({"attention": "eager"}, {}, "eager attention"),
        (FULL_PRECISION, {}, "fp32"),
        ({"method": "qlora", "quantization": "int8"}, {}, "int8"),
        ({"attention": "eager"}, {"gpu": "l40s"}, "l40s, eager attention"),
    ],
)
def test_a_setting_with_few_published_runs_is_named_and_widens_the_range(job, layout, named):
    answer = answer_for(job, **layout)
    assert multiples(answer) == close(THIN)
    assert answer["warnings"] == [
        {"code": "speed_evidence_thin", "message": f"Few published runs, or none, check the speed of: {named}."}
    ]


@pytest.mark.parametrize("split", ["pipeline_parallel_size", "tensor_parallel_size"])
def test_a_model_that_is_split_across_nodes_may_be_far_slower(split):
    answer = answer_for(gpu_count=2, gpus_per_node=1, **{split: 2})
    assert multiples(answer) == close(UNRELIABLE)
    assert codes(answer["warnings"]) == ["speed_unreliable"]


def test_both_doubts_together_give_the_wider_end_of_each():
    answer = answer_for(gpu="l40s", gpu_count=16, pipeline_parallel_size=2)
    assert multiples(answer) == close((UNRELIABLE[0], THIN[1]))
    assert codes(answer["warnings"]) == ["speed_evidence_thin", "speed_unreliable"]


def test_a_gpu_that_cannot_run_the_job_is_warned_of_first():
    assert codes(answer_for(gpu="t4")["warnings"]) == [
        "gpu_lacks_bf16",
        "gpu_lacks_flash_attention",
        "speed_evidence_thin",
    ]
