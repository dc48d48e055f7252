"""The laws of the memory estimate over seeded random jobs, and the order of the settings that save memory."""

import random

import pytest

from tests.cases import call
from trainplan import InvalidRequestError

MODELS = [
    "Llama-3.2-1B",
    "Llama-3.1-8B",
    "Mistral-7B-v0.1",
    "gemma-3-4b-it",
    "gpt2",
    "Qwen3-30B-A3B",
    "gpt-oss-20b",
    "DeepSeek-V2-Lite",
    "bert-base-uncased",
    "ModernBERT-base",
    "flan-t5-base",
    "vit-base-patch16-224",
    "resnet-50",
]
JOB_CHOICES = {
    "method": ["full", "lora", "qlora"],
    "precision": ["bf16_mixed", "bf16", "fp16_mixed", "fp32"],
    "optimizer": [
        *("adamw_fused", "adamw_foreach", "adamw_8bit", "adamw_4bit", "paged_adamw_8bit", "paged_adamw_32bit"),
        *("adafactor", "sgd_momentum", "sgd"),
    ],
    "attention": ["sdpa", "eager", "flash_attention"],
    "kernels": ["stock", "fused", "compiled"],
    "loss": ["standard", "in_place", "chunked", "fused_linear"],
    "stage": ["sft", "dpo"],
}


def random_requests(seed, count):
    rng = random.Random(seed)
    while count:
        job = {"model": rng.choice(MODELS), "sequence_length": rng.choice([64, 511, 1023, 2048, 4095])}
        job |= {name: rng.choice([None, rng.choice(choices)]) for name, choices in JOB_CHOICES.items()}
        layout = {
            "gpu": rng.choice(["l4", "l40s", "h100"]),
            "gpu_count": rng.choice([1, 1, 4, 16]),
            "per_device_batch_size": rng.choice([1, 2, 6, 32]),
            "gradient_accumulation_steps": rng.choice([1, 3, 8]),
            "per_device_eval_batch_size": rng.choice([None, None, 16]),
            "gradient_checkpointing": rng.random() < 0.5,
            "checkpoint_policy": rng.choice([None, "full", "selective", "offload"]),
            "sharding": rng.choice(["ddp", rng.choice(["zero1", "zero2", "zero3", "fsdp", "hybrid"])]),
            "offload": rng.choice(["none", "none", "optimizer", "all"]),
        } | {f"{name}_parallel_size": rng.choice([1, 1, 2]) for name in ("tensor", "pipeline", "context")}
        try:
            yield job, layout, call("memory", job=job, layout=layout)
            count -= 1
        except InvalidRequestError:
            continue


def assert_the_breakdown_sums_to_the_peak(answer):
    sizes = [item["bytes"] for item in answer["breakdown"]]
    assert min(sizes) > 0
    assert sum(sizes) == answer["peak_allocated_bytes"] < answer["required_bytes"]
    assert (answer["verdict"] == "VERDICT_FITS") == (answer["required_bytes"] <= answer["usable_bytes"])


def assert_memory_never_falls_as_batch_or_length_grows(job, layout, answer):
    layout = layout | {"gpu": None}
    longer = call("memory", job=job | {"sequence_length": job["sequence_length"] + 1}, layout=layout)
    larger = call("memory", job=job, layout=layout | {"per_device_batch_size": layout["per_device_batch_size"] + 1})
    for key in ("peak_allocated_bytes", "required_bytes"):
        assert min(longer[key], larger[key]) >= answer[key], (job, layout)


def assert_the_largest_batch_fits_and_one_more_does_not(job, layout, answer):
    largest = answer["max_per_device_batch_size"]
    for size in {largest, largest + 1} - {0}:
        verdict = call("memory", job=job, layout=layout | {"per_device_batch_size": size})["verdict"]
        assert (verdict == "VERDICT_FITS") == (size == largest), (job, layout)


def assert_each_remedy_is_true_when_sent_back(job, layout, answer):
    for remedy in answer["remedies"]:
        sent = call("memory", job=job | remedy.get("job", {}), layout=layout | remedy.get("layout", {}))
        assert sent["verdict"] == remedy["verdict"] == "VERDICT_FITS", (job, layout, remedy)
        assert sent["required_bytes"] == remedy["required_bytes"], (job, layout, remedy)


def test_the_laws_hold_for_random_jobs():
    """One pass checks them all, as most of the time goes on describing a job for the first time."""
    remedies = 0
    for job, layout, answer in random_requests(seed=1, count=250):
        assert_the_breakdown_sums_to_the_peak(answer)
        assert_memory_never_falls_as_batch_or_length_grows(job, layout, answer)
        assert_the_largest_batch_fits_and_one_more_does_not(job, layout, answer)
        assert_each_remedy_is_true_when_sent_back(job, layout, answer)
        remedies += len(answer["remedies"])
    assert remedies > 50


def estimate(layout=None, **job):
    return call("memory", job={"model": "Llama-3.1-8B", "sequence_length": 4096} | job, layout=layout)


@pytest.mark.parametrize(
    "ladder",
    [
        [{"loss": loss} for loss in ("standard", "in_place", "chunked", "fused_linear")],
        [{"attention": "eager"}, {"attention": "sdpa"}, {"kernels": "fused"}],
        [{"optimizer": name} for name in ("adamw_fused", "adamw_8bit", "adamw_4bit", "sgd")],
        [{"method": "lora"}, *({"method": "qlora", "quantization": name} for name in ("int8", "nf4", "nf4_double"))],
        [{"stage": "dpo"}, {}],
        [
            {
                "layout": {
                    "gradient_checkpointing": bool(name),
                    "checkpoint_policy": name,
                    "gradient_accumulation_steps": 2,
                }
            }
            for name in (None, "selective", "full", "offload")
        ],
        [{"layout": {"gpu_count": 8, "sharding": "zero3", "offload": name}} for name in ("none", "optimizer", "all")],
        *(
            [{}, {"layout": {"gpu_count": 4, f"{name}_parallel_size": 4, "sharding": "zero1"}}]
            for name in ("tensor", "pipeline", "context")
        ),
        [{"layout": {"per_device_eval_batch_size": 64}}, {}],
    ],
)
def test_each_step_down_a_ladder_saves_memory(ladder):
    peaks = [estimate(**settings)["peak_allocated_bytes"] for settings in ladder]
    assert peaks == sorted(set(peaks), reverse=True)
