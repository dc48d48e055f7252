"""Runs real training steps on this machine's GPU, and prints their peak memory and speed beside the estimates.

It takes the flags of `trainplan memory`, and needs torch, transformers and peft beside trainplan:

    python scripts/measure_step.py --model Llama-3.2-1B --sequence-length 2048 --method lora

Weights and data are random, so nothing is downloaded. Without a GPU it measures the CPU's allocator instead.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import peft
import torch
import transformers

from trainplan import InvalidRequestError
from trainplan._schema import METHODS
from trainplan.cli.flags import build_request
from trainplan_service.core.catalog import builtin_catalog
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.limits import check_limits
from trainplan_service.core.memory.estimate import estimate_memory
from trainplan_service.core.schema.estimates import EstimateMemoryRequest, EstimateThroughputRequest
from trainplan_service.core.schema.job import Job, Layout
from trainplan_service.core.throughput.estimate import estimate_throughput
from trainplan_service.core.workload import resolve_job
from trainplan_service.server.convert import to_core

DEVICE, TIMED_STEPS = "cuda" if torch.cuda.is_available() else "cpu", 3
HEADS = {
    "causal_lm": ("CausalLM", "CAUSAL_LM"),
    "sequence_classification": ("SequenceClassification", "SEQ_CLS"),
    "seq2seq_lm": ("Seq2SeqLM", "SEQ_2_SEQ_LM"),
    "image_classification": ("ImageClassification", None),
}
OPTIMIZERS: dict[str, tuple[str, dict[str, Any]]] = {
    "adamw_fused": ("AdamW", {"fused": True}),
    "adamw_foreach": ("AdamW", {"foreach": True}),
    "sgd_momentum": ("SGD", {"momentum": 0.9}),
    "sgd": ("SGD", {}),
}
RUNS: dict[str, tuple[object, ...]] = {
    "method": ("full", "lora"), "stage": ("sft",), "kernels": ("stock",), "loss": ("standard",),
    "optimizer": tuple(OPTIMIZERS), "parameter_count": (None,), "gpu_count": (1,), "sharding": ("ddp",),
    "offload": ("none",), "checkpoint_policy": (None, "full"), "per_device_eval_batch_size": (None,),
}  # fmt: skip


def build_model(job: Job, layout: Layout) -> Any:
    keys = job.hf_config or builtin_catalog().model(job.model or "", "job.model").hf_config or {}
    head, peft_task = HEADS[job.task or ""]
    options: dict[str, Any] = {"dtype": torch.bfloat16 if job.precision == "bf16" else torch.float32}
    if keys["model_type"] != "resnet":
        options["attn_implementation"] = "flash_attention_2" if job.attention == "flash_attention" else job.attention
    with torch.device(DEVICE):
        config = transformers.AutoConfig.for_model(**keys | {"use_cache": False})
        model = getattr(transformers, f"AutoModelFor{head}").from_config(config, **options)
    if layout.gradient_checkpointing:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    if job.method == "lora":
        targets = "all-linear" if "all-linear" in job.lora_targets else list(job.lora_targets)
        adapters = peft.LoraConfig(
            r=job.lora_rank, target_modules=targets, lora_dropout=job.lora_dropout, task_type=peft_task
        )
        model = peft.get_peft_model(model, adapters)
    return model.train()


def make_step(job: Job, layout: Layout) -> Callable[[], None]:
    model, size = build_model(job, layout), layout.per_device_batch_size
    kind, options = OPTIMIZERS[job.optimizer]
    optimizer = getattr(torch.optim, kind)([p for p in model.parameters() if p.requires_grad], lr=1e-6, **options)
    labels = torch.zeros(size, dtype=torch.long, device=DEVICE)
    if job.image_size:
        batch = {"pixel_values": torch.rand(size, 3, job.image_size, job.image_size, dtype=model.dtype, device=DEVICE)}
    else:
        batch = {"input_ids": torch.randint(3, 100, (size, job.sequence_length), device=DEVICE)}
    batch["labels"] = batch["input_ids"] if job.task in ("causal_lm", "seq2seq_lm") else labels
    half = torch.float16 if job.precision == "fp16_mixed" else torch.bfloat16

    def step() -> None:
        for _ in range(layout.gradient_accumulation_steps):
            with torch.autocast(DEVICE, half, enabled=job.precision != "fp32" and job.autocast is not False):
                loss = model(**batch).loss
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if DEVICE == "cuda":
            torch.cuda.synchronize()

    step()  # the optimizer's state appears in the first step
    step()
    return step


def measure(job: Job, layout: Layout) -> tuple[int, float]:
    """Peak allocated bytes, and seconds for a step."""
    if DEVICE == "cuda":
        step = make_step(job, layout)
        peak = torch.cuda.max_memory_allocated()
    else:
        with torch.profiler.profile(profile_memory=True) as profile:
            step = make_step(job, layout)
        events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
        peak = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
    started = time.perf_counter()
    for _ in range(TIMED_STEPS):
        step()
    return peak, (time.perf_counter() - started) / TIMED_STEPS


def main() -> None:
    request = to_core(EstimateMemoryRequest, build_request(METHODS["EstimateMemory"], sys.argv[1:], None, []))
    check_limits(request)
    catalog, layout = builtin_catalog(), request.layout
    job = resolve_job(request.job, catalog).job
    for name, allowed in RUNS.items():
        if (value := (vars(job) | vars(layout))[name]) not in allowed:
            raise RefusalError("UNSUPPORTED", name, f"is {value}, which this script does not run")
    if DEVICE == "cuda" and not (layout.gpu or layout.custom_gpu):
        layout.gpu = torch.cuda.get_device_name()
    memory = estimate_memory(request, catalog)
    speed = estimate_throughput(EstimateThroughputRequest(job, layout), catalog) if layout.gpu else None
    peak, seconds = measure(job, layout)
    result = {
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else DEVICE,
        "peak_allocated_bytes": {"measured": peak, "estimated": memory.peak_allocated_bytes},
        "step_seconds": {"measured": seconds, "estimated": speed and speed.step_seconds},
        "tokens_per_second_per_gpu": layout.per_device_batch_size
        * layout.gradient_accumulation_steps
        * (job.sequence_length or 1)
        / seconds,
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    if {"-h", "--help"} & set(sys.argv):
        print(__doc__)
        sys.exit()
    try:
        main()
    except (InvalidRequestError, RefusalError) as error:
        sys.exit(f"measure_step: {error}")
