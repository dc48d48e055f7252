"""How long one GPU computes on one micro batch."""

from math import sqrt
from typing import NamedTuple

from trainplan_service.core.models.description import FULL
from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.schema.job import CheckpointPolicy
from trainplan_service.core.throughput.constants import Constants
from trainplan_service.core.throughput.work import Work
from trainplan_service.core.workload import Workload

TERA, GIGA = 1e12, 1e9
TYPICAL_MATMUL_SHARE = 0.87  # of the peak, for a card with no measured matmul: the A100 80GB's
FP32_SHARE_OF_HALF = 1 / 16  # as on an A100, where a custom GPU gives no fp32 figure
A100_BYTES_PER_FLOP = 2039 * GIGA / (312 * TERA)
ATTENTION_BACKWARD = 2.5  # forward passes: FlashAttention recomputes the scores (Dao, FlashAttention-2, section 4.1)
RECOMPUTED = {None: 0.0, "selective": 0.5, "full": 1.0, "offload": 1.0}  # share of the layers


class Rates(NamedTuple):
    peak_flops: float
    matmul_flops: float
    attention_flops: float
    bytes_per_second: float
    balance: float  # FLOPs for each byte of bandwidth, over an A100's


class Compute(NamedTuple):
    """Seconds for a micro batch, through all the layers and through all the rest."""

    layers: float
    rest: float
    host: float  # to launch its kernels


def rates_of(gpu: Gpu, workload: Workload, k: Constants) -> Rates:
    half, bandwidth = (gpu.dense_half_tflops or 0) * TERA, (gpu.memory_bandwidth_gb_s or 0) * GIGA
    peak, best = (
        half,
        gpu.achievable_matmul_tflops * TERA if gpu.achievable_matmul_tflops else TYPICAL_MATMUL_SHARE * half,
    )
    if workload.recipe.weight_size == FULL and not workload.recipe.autocast:
        peak = gpu.fp32_tflops * TERA if gpu.fp32_tflops else FP32_SHARE_OF_HALF * half
        best = TYPICAL_MATMUL_SHARE * peak
    # Attention's softmax does not gain from faster tensor cores, so its share falls where bandwidth lags behind them.
    balance = peak / bandwidth * A100_BYTES_PER_FLOP
    attention = min(k.attention_share * peak / sqrt(balance), k.matmul_share * best)
    return Rates(peak, k.matmul_share * best, attention, k.bandwidth_share * bandwidth, balance)


def compute_seconds(
    workload: Workload,
    work: tuple[Work, Work],
    rates: Rates,
    k: Constants,
    length: float,
    examples: float,
    tensor: int,
    policy: CheckpointPolicy | None,
) -> Compute:
    """`examples` is the micro batch over the context-parallel size."""
    c, recipe = workload.architecture.shape, workload.recipe
    rows = examples * workload.rows * length
    if c.num_local_experts:  # an expert sees only its share of the tokens
        rows *= c.num_experts_per_tok / c.num_local_experts
    # A roofline: the more FLOPs a GPU has for each byte, the larger a matmul must be to keep it busy.
    if workload.totals.layers:
        matmul = rates.matmul_flops / (
            1 + rates.balance * (k.half_speed_rows / rows + k.half_speed_width * sqrt(tensor) / c.hidden_size)
        )
    else:  # a convolution's matmul has a row for each pixel, and is about as wide as its channels
        matmul = rates.matmul_flops / (1 + rates.balance * k.half_speed_width / c.hidden_size)
    stream_split = tensor if recipe.fused else 1
    seconds, host = [], 0.0
    for part, recomputed, layers in zip(work, (RECOMPUTED[policy], 0.0), (workload.totals.layers, 0), strict=True):
        forwards = 1 + recomputed + recipe.dpo  # DPO's reference is one more forward pass
        moved = (forwards + k.backward_traffic) * (part.stream_bytes / stream_split + part.inner_bytes / tensor)
        moved += (forwards + k.logit_traffic) * part.logit_bytes / stream_split
        per_example = (
            (forwards * part.matmul_flops + part.backward_matmul_flops) / (tensor * matmul)
            + (forwards + ATTENTION_BACKWARD) * part.attention_flops / (tensor * rates.attention_flops)
            + moved / rates.bytes_per_second
        )
        seconds.append(
            examples * per_example + (forwards + 1) * part.dequantized_bytes / tensor / rates.bytes_per_second
        )
        host += (forwards + 2) * (part.kernels * k.kernel_seconds + layers * k.layer_seconds)
    return Compute(seconds[0], seconds[1], host)


def model_flops(work: tuple[Work, Work], dpo: bool) -> float:
    """Of one example, as utilization counts them: no recomputation, and attention's backward as two forwards."""
    return sum(
        (1 + dpo) * part.matmul_flops + part.backward_matmul_flops + (3 + dpo) * part.attention_flops for part in work
    )
