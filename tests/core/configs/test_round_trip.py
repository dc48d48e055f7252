"""A launch, written in a format that is also read, reads back as the same batch, steps and memory."""

import random
from dataclasses import asdict
from typing import get_args

import pytest

from tests.core.configs.helpers import CATALOG, check, codes, launch
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.explain import gib
from trainplan_service.core.launch_files import write_configs
from trainplan_service.core.launchers.fsdp import SYNC_KEY
from trainplan_service.core.memory.estimate import estimate_memory
from trainplan_service.core.planning.plan import plan_run
from trainplan_service.core.schema.estimates import EstimateMemoryRequest
from trainplan_service.core.schema.job import Attention, Job, Kernels, Loss, Optimizer, Precision, Sharding
from trainplan_service.core.schema.plan import PlanRunRequest
from trainplan_service.core.schema.run import Run
from trainplan_service.core.trainers.registry import READABLE

MODELS = ["meta-llama/Llama-3.2-1B", "meta-llama/Llama-3.1-8B", "Qwen/Qwen2.5-7B", "mistralai/Mistral-7B-v0.1"]
TRAINERS = {"axolotl": "axolotl", "torchtune": "torchtune"}
# What the formats that name no model leave to the caller.
LEFT_TO_CALLER = {
    "deepspeed": ("gradient_checkpointing", "checkpoint_policy", "per_device_eval_batch_size"),
    "accelerate": (
        "gradient_checkpointing", "checkpoint_policy", "per_device_eval_batch_size", "per_device_batch_size",
        "gradient_accumulation_steps",
    ),
}  # fmt: skip


def random_launch(rng, name):
    def mostly(usual, others):
        return usual if rng.random() < 0.6 else rng.choice(others)

    tune = name == "torchtune"
    job = {
        "model": rng.choice(MODELS),
        "sequence_length": rng.choice([512, 2048, 8192]),
        "stage": mostly("sft", ["sft", "dpo"]),
        "method": rng.choice(["full", "lora", "qlora"]),
        "precision": mostly("bf16" if tune else None, get_args(Precision)),
        "autocast": mostly(not tune, [True, False]),
        "optimizer": mostly("adamw_fused", get_args(Optimizer)),
        "attention": mostly("sdpa", get_args(Attention)),
        "kernels": mostly("stock", get_args(Kernels)),
        "loss": mostly("chunked" if name == "trl" else "standard", get_args(Loss)),
        "lora_rank": rng.choice([8, 64]),
        "lora_dropout": rng.choice([0.0, 0.1]),
        "lora_targets": mostly((), [["q_proj", "v_proj"], ["o_proj"]]),
        "quantization": mostly(None, ["nf4", "int8"]),
    }
    gpus = rng.choice([1, 2, 8, 16])
    sharding = mostly("fsdp" if tune else "zero2", get_args(Sharding)) if gpus > 1 else "ddp"
    layout = {
        "gpu_count": gpus,
        "sharding": sharding,
        "per_device_batch_size": rng.randint(1, 8),
        "gradient_accumulation_steps": rng.randint(1, 8),
        "per_device_eval_batch_size": mostly(None, [None, 4]),
        "gradient_checkpointing": rng.random() < 0.7,
        "checkpoint_policy": mostly(None, ["selective", "offload"]),
        "offload": mostly("none", ["none", "optimizer", "all"]),
    }
    if sharding in ("fsdp", "hybrid") and rng.random() < 0.3:
        layout[rng.choice(["tensor_parallel_size", "context_parallel_size"])] = 2
    run = mostly({}, [{"max_steps": 20}, {"epochs": 2}, {"validation_fraction": 0.1}]) | {"warmup_ratio": 0.1}
    return launch(job, run | {"trainer": TRAINERS.get(name, "transformers")}, **layout)


def round_trips(name, count, seed=0):
    """Each launch that the format takes, its memory, the writer's warnings and the answer for its files."""
    rng = random.Random(seed)
    while count:
        try:
            planned = random_launch(rng, name)
            memory = estimate_memory(EstimateMemoryRequest(planned.workload.job, planned.layout), CATALOG)
            configs, notices = write_configs(planned, [name])
        except RefusalError:
            continue
        count -= 1
        job = asdict(planned.workload.job) if name in LEFT_TO_CALLER else {}
        layout = {key: getattr(planned.layout, key) for key in ("gpu_count", *LEFT_TO_CALLER.get(name, ()))}
        answer = check(configs[0].content, *configs[1:], job=job, run={"dataset_examples": 10_000}, **layout)
        yield planned, memory, notices, answer


@pytest.mark.parametrize("name", READABLE)
def test_a_written_file_reads_back(name):
    exact = 0
    for planned, memory, notices, answer in round_trips(name, 60):
        assert answer.format == name
        assert answer.effective_batch_size == planned.batch.size
        # An accelerate file has no place for that key, which belongs to the trainer's.
        assert {each.key for each in answer.unmodeled if each.may_add_memory} <= (
            {SYNC_KEY} if answer.format == "accelerate" else set()
        )
        if name not in LEFT_TO_CALLER:
            assert answer.schedule.total_steps == planned.schedule.total_steps
            assert answer.schedule.warmup_steps == planned.schedule.warmup_steps
        ratio = answer.memory.required_bytes / memory.required_bytes
        if "config_needs_more_memory" in codes(notices):
            assert gib(answer.memory.required_bytes) in notices[-1].message
        elif "config_differs_from_plan" in codes(notices):
            assert ratio <= 1.02, (planned, notices)
        else:
            exact += 1
            assert ratio == pytest.approx(1, abs=0.02), planned
    assert exact >= 15


@pytest.mark.parametrize("method", ["full", "lora", "qlora"])
@pytest.mark.parametrize(("name", "job"), [
    ("training_arguments", {}),
    ("llama_factory", {}),
    ("trl", {"loss": "chunked"}),
    ("axolotl", {"precision": "bf16"}),
    ("torchtune", {"precision": "bf16", "autocast": False}),
])  # fmt: skip
def test_a_plan_reads_back(name, job, method):
    job = Job(model=MODELS[1], sequence_length=2048, method=method, **job)
    run = Run(dataset_examples=50_000, trainer=TRAINERS.get(name))
    answer = plan_run(PlanRunRequest(job, run, 64, deadline_hours=6, config_formats=[name]), CATALOG)
    plan = answer.plan
    hardware = {"gpu": plan.layout.gpu, "gpu_count": plan.layout.gpu_count}
    read = check(plan.configs[0].content, *plan.configs[1:], run={"dataset_examples": 50_000}, **hardware)
    assert (read.effective_batch_size, read.memory.verdict) == (plan.effective_batch_size, "fits")
    if "config_differs_from_plan" not in codes(answer.warnings):
        assert read.memory.required_bytes == pytest.approx(plan.memory.required_bytes, rel=0.02)
