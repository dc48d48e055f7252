"""Jobs and layouts that cannot be estimated. Each refusal names the field, and says what to give instead."""

import pytest

from tests.core.memory.by_hand import TINY, Llama, ask, refusal

BERT, T5, GPT_OSS = ({"hf_config": {"model_type": name}} for name in ("bert", "t5", "gpt_oss"))
VIT, RESNET = ({"hf_config": {"model_type": name}, "sequence_length": None} for name in ("vit", "resnet"))


def assert_refused(error, reason, message):
    field = message.split()[0]
    assert (error.reason, error.fields, error.message) == (reason, (field,), message)


@pytest.mark.parametrize(
    ("job", "reason", "message"),
    [
        ({"hf_config": None}, "MISSING_FIELD", "job.model is required; or give job.hf_config or job.parameter_count"),
        ({"model": "gpt2"}, "CONFLICTING_FIELDS", "job.model and job.hf_config are both set; give one of them"),
        (
            {"parameter_count": 10**9},
            "CONFLICTING_FIELDS",
            "job.hf_config and job.parameter_count are both set; give one of them",
        ),
        (
            {"sequence_length": None},
            "MISSING_FIELD",
            "job.sequence_length is required; give the longest padded example, in tokens",
        ),
        (
            {"task": "seq2seq_lm"},
            "UNSUPPORTED",
            "job.task is seq2seq_lm, which a llama model does not have here; give causal_lm or sequence_classification",
        ),
        (
            T5 | {"attention": "flash_attention"},
            "UNSUPPORTED",
            "job.attention is flash_attention, which a t5 model does not have here; give sdpa or eager",
        ),
        (
            GPT_OSS | {"attention": "sdpa"},
            "UNSUPPORTED",
            "job.attention is sdpa, which a gpt_oss model does not have here; give eager or flash_attention",
        ),
        (
            BERT | {"stage": "dpo"},
            "UNSUPPORTED",
            "job.stage is dpo, which needs the task causal_lm, not sequence_classification",
        ),
        (
            {"attention": "flash_attention", "precision": "fp32"},
            "TRAINER_WOULD_FAIL",
            "job.attention is flash_attention, which needs 16-bit arithmetic, but job.precision is fp32; give sdpa",
        ),
        (
            {"method": "lora", "lora_targets": ["all-linear", "q_proj"]},
            "CONFLICTING_FIELDS",
            "job.lora_targets has all-linear beside other names; give one kind",
        ),
        (
            RESNET | {"method": "lora"},
            "UNSUPPORTED",
            "job.method needs linear layers to adapt, and a resnet model has none; give full",
        ),
        (
            VIT | {"image_size": 15},
            "INVALID_VALUE",
            "job.image_size is 15, which is less than one patch; give 16 or more",
        ),
    ],
)
def test_jobs(job, reason, message):
    assert_refused(refusal(**job), reason, message)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (
            {"gpu_count": 30, "tensor_parallel_size": 2, "pipeline_parallel_size": 4, "context_parallel_size": 3},
            "layout.gpu_count is 30, which is not a multiple of tensor_parallel_size 2 x pipeline_parallel_size 4 "
            "x context_parallel_size 3; the nearest is 24",
        ),
        (
            {"tensor_parallel_size": 4},
            "layout.gpu_count is 1, which is not a multiple of tensor_parallel_size 4 x pipeline_parallel_size 1 "
            "x context_parallel_size 1; the nearest is 4",
        ),
        (
            {"gpu_count": 11, "gpus_per_node": 4},
            "layout.gpu_count is 11, which is not a multiple of gpus_per_node 4; the nearest is 12",
        ),
        (
            {"gpu_count": 5, "gpus_per_node": 4},
            "layout.gpu_count is 5, which is not a multiple of gpus_per_node 4; the nearest is 4",
        ),
        (
            {"gpu_count": 5, "pipeline_parallel_size": 5},
            "layout.pipeline_parallel_size is 5, which is more than the layers to split; the nearest is 4",
        ),
        (
            {"gpu_count": 9, "context_parallel_size": 9},
            "layout.context_parallel_size is 9, which is more than the positions to split; the nearest is 8",
        ),
        (
            {"sharding": "zero2", "offload": "all"},
            "layout.offload is all, which needs sharded weights, but layout.sharding is zero2; give zero3 or fsdp",
        ),
        (
            {"gpu": "h100", "custom_gpu": {"memory_bytes": 1}},
            "layout.gpu and layout.custom_gpu are both set; give one of them",
        ),
    ],
)
def test_layouts(layout, message):
    assert_refused(refusal(layout=layout, sequence_length=8), "CONFLICTING_FIELDS", message)


@pytest.mark.parametrize(("key_heads", "tensor", "nearest"), [(8, 16, 8), (8, 5, 4), (8, 7, 8), (1, 2, 1)])
def test_tensor_parallelism_must_divide_the_key_value_heads(key_heads, tensor, nearest):
    error = refusal(Llama(key_heads=key_heads), {"gpu_count": tensor, "tensor_parallel_size": tensor})
    problem = f"is {tensor}, which does not divide the model's {key_heads} key-value heads; the nearest is {nearest}"
    assert_refused(error, "CONFLICTING_FIELDS", f"layout.tensor_parallel_size {problem}")


def test_a_custom_gpu_needs_its_memory():
    error = refusal(layout={"custom_gpu": {"name": "x1"}})
    assert_refused(error, "MISSING_FIELD", "layout.custom_gpu.memory_bytes is required")


@pytest.mark.parametrize(
    ("job", "positions"), [(VIT, (224 // 16) ** 2 + 1), (VIT | {"image_size": 16}, 2), (RESNET, 1)]
)
def test_an_image_has_a_position_for_each_patch_and_the_class_token(job, positions):
    """Dosovitskiy et al. 2021, equation 1."""
    error = refusal(layout={"gpu_count": 1024, "context_parallel_size": 1024}, **job)
    assert error.message.endswith(f"the nearest is {positions}")


@pytest.mark.parametrize(
    "layout",
    [
        {"gpu_count": 4, "pipeline_parallel_size": 4},
        {"gpu_count": 8, "context_parallel_size": 8},
        {"gpu_count": 11},
        {"gpu_count": 3, "gpus_per_node": 4},
    ],
)
def test_layouts_at_the_edge_are_answered(layout):
    assert ask(layout=layout, sequence_length=8)["parameter_count"] == TINY.parameters
