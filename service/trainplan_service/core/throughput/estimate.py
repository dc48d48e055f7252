"""EstimateThroughput."""

from collections.abc import Sequence
from math import log

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import required
from trainplan_service.core.explain import number, row
from trainplan_service.core.hardware import Placement, find_gpu, layout_warnings, place
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.schema.common import ExplanationRow
from trainplan_service.core.schema.estimates import EstimateThroughputRequest, EstimateThroughputResponse, Observation
from trainplan_service.core.schema.job import Layout
from trainplan_service.core.throughput.calibration import Observed, Setting, correction, narrowed, speed_range
from trainplan_service.core.throughput.communication import default_network_gbps
from trainplan_service.core.throughput.compute import model_flops
from trainplan_service.core.throughput.constants import FITTED, Constants
from trainplan_service.core.throughput.step import Speed
from trainplan_service.core.throughput.work import work_of
from trainplan_service.core.workload import Workload, resolve_job


def estimate_throughput(
    request: EstimateThroughputRequest, catalog: Catalog, k: Constants = FITTED
) -> EstimateThroughputResponse:
    workload = resolve_job(request.job, catalog)
    gpu = _gpu_with_speed(find_gpu(request.layout, catalog), "layout.")
    observed = read_observations(request.observations, workload, catalog, gpu)
    answer = throughput_of(speed_of(workload, gpu, k), request.layout, observed)
    if request.explain:
        answer.explanation = _explain(answer, request.layout)
    return answer


def speed_of(workload: Workload, gpu: Gpu, k: Constants = FITTED) -> Speed:
    return Speed(workload, work_of(workload), workload.positions, gpu, k)


def read_observations(
    observations: Sequence[Observation], workload: Workload, catalog: Catalog, default: Gpu | None
) -> list[Observed]:
    found = []
    for index, each in enumerate(observations):
        path = f"observations[{index}]."
        layout = required(each.layout, f"{path}layout")
        gpu = _gpu_with_speed(find_gpu(layout, catalog, f"{path}layout.") or default, f"{path}layout.")
        setting = Setting(gpu, place(layout, workload, f"{path}layout."), layout.per_device_batch_size)
        measured = required(each.tokens_per_second_per_gpu, f"{path}tokens_per_second_per_gpu")
        predicted = throughput_of(speed_of(workload, gpu), layout, ()).tokens_per_second_per_gpu
        found.append(Observed(setting, log(measured / predicted)))
    return found


def throughput_of(speed: Speed, layout: Layout, observed: Sequence[Observed]) -> EstimateThroughputResponse:
    workload, gpu = speed.workload, speed.gpu
    placement, batch, accumulation = (
        place(layout, workload),
        layout.per_device_batch_size,
        layout.gradient_accumulation_steps,
    )
    network = layout.network_gbps or default_network_gbps(gpu, placement.per_node)
    step = speed.step(placement, speed.transfers(placement, network), batch, accumulation)
    one_gpu = Placement(checkpointing=placement.checkpointing)
    alone = speed.step(one_gpu, speed.transfers(one_gpu, network), batch, accumulation)

    setting, factor = Setting(gpu, placement, batch), 1.0
    low, high, warnings = speed_range(workload, setting)
    assumptions = ["Rows are as long as sequence_length, and data loading, evaluation and saving take no time."]
    if observed:
        factor, variance = correction(observed, setting)
        low, high = narrowed(low, high, variance)
        assumptions.append(f"The observations scale the model's speed by {factor:.3g}.")
    if placement.gpus > placement.per_node and not layout.network_gbps:
        assumptions.append(f"Each node has a network of {network:,g} Gb/s.")
    if workload.job.image_size:
        assumptions.append("An image counts as one token. No published run checks the speed of vision models.")

    examples, seconds = batch * accumulation * placement.data, step.total / factor
    rate = examples * workload.rows * (workload.job.sequence_length or 1) / seconds / placement.gpus
    flops = examples * model_flops(speed.work, workload.recipe.dpo)
    return EstimateThroughputResponse(
        tokens_per_second_per_gpu=rate,
        tokens_per_second_per_gpu_low=rate * low,
        tokens_per_second_per_gpu_high=rate * high,
        examples_per_second=examples / seconds,
        step_seconds=seconds,
        compute_seconds=step.compute / factor,
        communication_seconds=step.communication / factor,
        idle_seconds=max(step.total - step.compute - step.communication, 0) / factor,
        model_flops_utilization=flops / seconds / placement.gpus / speed.rates.peak_flops,
        scaling_efficiency=min(alone.total * placement.data / (step.total * placement.gpus), 1),
        flops_per_step=flops,
        assumptions=assumptions,
        warnings=layout_warnings(layout, workload, gpu) + warnings,
    )


def _gpu_with_speed(gpu: Gpu | None, prefix: str) -> Gpu:
    gpu = required(gpu, f"{prefix}gpu", "give a name such as h100, or a custom_gpu")
    required(gpu.dense_half_tflops, f"{prefix}custom_gpu.dense_half_tflops", "the speed depends on it")
    required(gpu.memory_bandwidth_gb_s, f"{prefix}custom_gpu.memory_bandwidth_gb_s", "the speed depends on it")
    return gpu


def _explain(answer: EstimateThroughputResponse, layout: Layout) -> list[ExplanationRow]:
    tokens = round(answer.tokens_per_second_per_gpu * answer.step_seconds * layout.gpu_count)
    rate = f"{tokens:,} tokens / {number(answer.step_seconds)} s / {layout.gpu_count:,} GPUs"
    return [
        row("TFLOPs per step", "matmuls and attention, forward and backward", answer.flops_per_step / 1e12),
        row(
            "compute seconds",
            "matmuls + attention + element-wise work + recomputation + optimizer",
            answer.compute_seconds,
        ),
        row("communication seconds", "transfers that computing does not hide", answer.communication_seconds),
        row("idle seconds", "waiting for the host or for other pipeline stages", answer.idle_seconds),
        row("step seconds", "the sum of the three", answer.step_seconds),
        row("tokens a second per GPU", rate, answer.tokens_per_second_per_gpu),
    ]
