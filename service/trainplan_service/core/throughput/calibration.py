"""How far to trust the speed model, and how the caller's own measurements correct it."""

from collections.abc import Sequence
from math import exp, log, sqrt
from typing import NamedTuple

from trainplan_service.core.hardware import Placement
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.schema.common import Notice
from trainplan_service.core.workload import Workload

# Measured over predicted speed: the 10th to the 90th percentile of the published runs, widened for unseen stacks.
ONE_NODE = 0.82, 1.13
MANY_NODES = 0.8, 1.115  # or model parallelism
RISKY = 0.2, 1.115  # pipelines across nodes, and tensor parallelism that leaves its node
THIN = 0.6, 1.35  # a judgement: settings with few published runs, or none
MEASURED_GPUS = ("a100", "h100", "h200")

# The standard deviations, in log speed, that weigh an observation. All three are judgements.
STACK_SPREAD = 0.3  # between one team's stack and the model
REPEAT_SPREAD = 0.015  # between two runs of one layout
SPREAD_PER_DIFFERENCE = 0.035  # that each doubling, or each changed setting, adds
OTHER_GPU_DIFFERENCES = 25
PERCENTILE_90 = 1.28  # standard deviations


class Setting(NamedTuple):
    gpu: Gpu
    placement: Placement
    batch: int


class Observed(NamedTuple):
    setting: Setting
    error: float  # log(measured / predicted)


def is_risky(p: Placement) -> bool:
    return (p.pipeline > 1 and p.gpus > p.per_node) or p.tensor > p.per_node


def speed_range(workload: Workload, setting: Setting) -> tuple[float, float, list[Notice]]:
    """The 80% range, as multiples of the estimate."""
    job, (gpu, p, _) = workload.job, setting
    low, high = ONE_NODE if p.gpus <= p.per_node and p.data == p.gpus else MANY_NODES
    warnings = []
    thin = [
        name
        for name, applies in (
            (f"{job.task}".replace("_", " "), job.task != "causal_lm"),
            (gpu.name or "a custom GPU", not (gpu.name or "").startswith(MEASURED_GPUS)),
            ("offload", p.offload != "none" or p.checkpointing == "offload"),
            ("context parallelism", p.context > 1),
            ("eager attention", job.attention == "eager"),
            ("fp32", job.precision == "fp32"),
            ("int8", job.quantization == "int8"),
        )
        if applies
    ]
    if thin:
        low, high = THIN
        warnings.append(
            Notice("speed_evidence_thin", f"Few published runs, or none, check the speed of: {', '.join(thin)}.")
        )
    if is_risky(p):
        low, high = RISKY[0], max(high, RISKY[1])
        message = (
            "Published runs with a pipeline or tensor parallelism across nodes are up to 8 times slower. Measure first."
        )
        warnings.append(Notice("speed_unreliable", message))
    return low, high, warnings


def correction(observations: Sequence[Observed], setting: Setting) -> tuple[float, float]:
    """A factor on the speed, and the variance left in its log. Nearer observations weigh more."""
    variances = [
        REPEAT_SPREAD**2 + SPREAD_PER_DIFFERENCE**2 * _differences(each.setting, setting) for each in observations
    ]
    weights = [1 / variance for variance in variances]
    mean = sum(weight * each.error for weight, each in zip(weights, observations, strict=True)) / sum(weights)
    scatter = sum(weight * (each.error - mean) ** 2 for weight, each in zip(weights, observations, strict=True)) / sum(
        weights
    )
    nearest = min(variances)  # a team's runs share their errors, so many are no surer than the nearest
    return exp(mean * STACK_SPREAD**2 / (STACK_SPREAD**2 + nearest)), nearest + scatter


def largest_factor(observations: Sequence[Observed]) -> float:
    """That `correction` can give, for any setting."""
    return exp(max([0.0] + [each.error for each in observations]))


def narrowed(low: float, high: float, variance: float) -> tuple[float, float]:
    """A range, once an observation with this variance is known too."""
    prior = (log(high / low) / (2 * PERCENTILE_90)) ** 2
    share = sqrt(variance / (variance + prior))
    return low**share, high**share


def _differences(a: Setting, b: Setting) -> float:
    p, q = a.placement, b.placement
    sizes = (p.gpus, q.gpus), (a.batch, b.batch), (p.tensor, q.tensor), (p.pipeline, q.pipeline), (p.context, q.context)
    changed = (p.sharding != q.sharding) + (p.checkpointing != q.checkpointing) + (p.offload != q.offload)
    return sum(abs(log(x / y, 2)) for x, y in sizes) + changed + OTHER_GPU_DIFFERENCES * (a.gpu != b.gpu)
