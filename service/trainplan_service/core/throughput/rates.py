"""How fast one GPU multiplies matrices, attends and moves memory."""

from math import sqrt
from typing import NamedTuple

from trainplan_service.core.schema.catalog import Gpu
from trainplan_service.core.throughput.constants import Constants
from trainplan_service.core.workload import Workload

TERA = 1e12
GIGA = 1e9
TYPICAL_MATMUL_SHARE = 0.87  # of the peak, for a card with no measured matmul: the A100 80GB's
FP32_SHARE_OF_HALF = 1 / 16  # as on an A100, where a custom GPU gives no fp32 figure
A100_FLOPS_PER_BYTE = 312 * TERA / (2039 * GIGA)


class Rates(NamedTuple):
    """Each is for one second."""

    peak_flops: float
    large_matmul_flops: float
    attention_flops: float
    fp32_attention_flops: float  # in SDPA's math kernel, which is plain fp32 matmuls
    element_wise_bytes: float
    balance: float  # the card's FLOPs for each byte of bandwidth, over an A100's


def rates_of(gpu: Gpu, workload: Workload, constants: Constants) -> Rates:
    peak = _peak_flops(gpu, workload)
    if gpu.achievable_matmul_tflops and not workload.recipe.computes_in_fp32:
        best_matmul = gpu.achievable_matmul_tflops * TERA
    else:
        best_matmul = TYPICAL_MATMUL_SHARE * peak
    large_matmul = constants.matmul_share * best_matmul
    bandwidth = (gpu.memory_bandwidth_gb_s or 0) * GIGA
    balance = peak / bandwidth / A100_FLOPS_PER_BYTE
    # Attention's softmax does not gain from faster tensor cores, so its share falls where bandwidth lags behind them.
    attention = constants.attention_share * peak / sqrt(balance)
    return Rates(
        peak_flops=peak,
        large_matmul_flops=large_matmul,
        attention_flops=min(attention, large_matmul),
        fp32_attention_flops=constants.matmul_share * TYPICAL_MATMUL_SHARE * _fp32_peak_flops(gpu),
        element_wise_bytes=constants.bandwidth_share * bandwidth,
        balance=balance,
    )


def _peak_flops(gpu: Gpu, workload: Workload) -> float:
    return _fp32_peak_flops(gpu) if workload.recipe.computes_in_fp32 else (gpu.dense_half_tflops or 0) * TERA


def _fp32_peak_flops(gpu: Gpu) -> float:
    return (gpu.fp32_tflops or FP32_SHARE_OF_HALF * (gpu.dense_half_tflops or 0)) * TERA


def matmul_rate(rates: Rates, constants: Constants, workload: Workload, tokens: float, tensor: int) -> float:
    """FLOPs a second, on a micro batch of `tokens`, with each matrix split among `tensor` GPUs.

    This is a roofline: the more FLOPs a card has for each byte, the larger a matmul must be to keep it busy.
    """
    shape = workload.architecture.shape
    if workload.totals.layers:
        rows = tokens
        if shape.num_local_experts:  # An expert sees only its share of the tokens.
            rows *= shape.num_experts_per_tok / shape.num_local_experts
        width = shape.hidden_size / sqrt(tensor)  # The split narrows one of a matrix's two sides.
        smallness = constants.half_speed_rows / rows + constants.half_speed_width / width
    else:  # A convolution's matmul has a row for each pixel, and is about as wide as its channels.
        smallness = constants.half_speed_width / shape.hidden_size
    return rates.large_matmul_flops / (1 + rates.balance * smallness)
