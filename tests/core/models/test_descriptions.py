"""Laws that the description of every family obeys, whatever its sizes."""

from pathlib import Path

import pytest

from tests.cases import call, read_cases
from trainplan_service.core.catalog import builtin_catalog
from trainplan_service.core.models.config import describe
from trainplan_service.core.models.dimensions import WEIGHT
from trainplan_service.core.schema.job import Job
from trainplan_service.core.workload import resolve_job

TRACES = [each for each in read_cases(Path(__file__).with_name("layer_traces.jsonl")) if " bf16" in each["name"]]


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace["name"])
def test_only_a_matmul_or_the_experts_sum_leads_back_to_the_stream(trace):
    """Under tensor parallelism, an element-wise kernel cannot join a whole tensor to a split one."""
    workload = resolve_job(Job(**trace["job"]), builtin_catalog())
    for block in describe(workload.architecture, workload.recipe).blocks:
        if block.is_layer:
            assert block.output.scale is block.input.scale
        for op in block.ops:
            joined = {x.scale.shard_axis for x in op.inputs if x.scale is not WEIGHT}
            assert len(joined) <= 1 or op.multiply_adds or not op.kernels


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3", "gemma2", "gemma3_text", "gpt_oss"])
def test_layer_types_say_which_layers_slide(model_type):
    """FlashAttention skips the keys outside a window, so each sliding layer saves the same FLOPs."""

    def flops(sliding):
        layer_types = ["sliding_attention"] * sliding + ["full_attention"] * (4 - sliding)
        config = {"model_type": model_type, "num_hidden_layers": 4, "layer_types": layer_types}
        config |= {"sliding_window": 128, "use_sliding_window": True}
        job = {"hf_config": config, "sequence_length": 1024, "attention": "flash_attention"}
        return call("throughput", job=job, layout={"gpu": "h100"})["flops_per_step"]

    assert flops(0) - flops(3) == 3 * (flops(0) - flops(1)) > 0
