"""EstimateQuickBatchSize: a popular rule of thumb, reproduced faithfully."""

from fractions import Fraction
from math import floor

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import refuse_both, required
from trainplan_service.core.exact import rational
from trainplan_service.core.explain import exact_number, row
from trainplan_service.core.schema.calculators import EstimateQuickBatchSizeRequest, EstimateQuickBatchSizeResponse
from trainplan_service.core.schema.common import Notice

MB_PER_GB = 1024
# These two are the rule's own, for each example.
MB_PER_MILLION_PARAMETERS = Fraction(4, 100)
MB_PER_MEGAPIXEL = 180
# This one is ours: 16 bits take half the bytes. Traces of ResNet-50 give 1.93.
HALF_PRECISION_MULTIPLIER = 2
STATES_PER_PARAMETER = 4  # a weight, a gradient and Adam's two moments
HOPEFUL = (
    "This rule has no fixed cost and no sequence length, so it is far too hopeful. Gate on EstimateMemory (/v1/memory)."
)


def estimate_quick_batch_size(request: EstimateQuickBatchSizeRequest, _: Catalog) -> EstimateQuickBatchSizeResponse:
    gigabytes = rational(required(request.gpu_memory_gb, "gpu_memory_gb"))
    millions = rational(required(request.model_parameters_millions, "model_parameters_millions"))
    headroom, megapixels = rational(request.memory_headroom), rational(request.input_megapixels)
    multiplier = _precision_multiplier(request)

    usable = gigabytes * MB_PER_GB * headroom * multiplier
    per_example = millions * MB_PER_MILLION_PARAMETERS + megapixels * MB_PER_MEGAPIXEL
    raw = usable / per_example
    answer = EstimateQuickBatchSizeResponse(
        batch_size=floor(raw), raw_batch_size=float(raw), warnings=[Notice(code="rule_of_thumb", message=HOPEFUL)]
    )
    bytes_per_state = 2 if request.precision in ("bf16", "fp16") else 4
    states = millions * 10**6 * STATES_PER_PARAMETER * bytes_per_state
    if states > gigabytes * 2**30:
        size = f"{float(states) / 2**30:,.1f} GB"
        message = f"Weights, gradients and Adam's state alone take {size}, more than the card has."
        answer.warnings.append(Notice(code="states_exceed_memory", message=message))
    if request.explain:
        card = f"{exact_number(gigabytes)} GB x {MB_PER_GB:,} x {exact_number(headroom)} x {exact_number(multiplier)}"
        model = f"{exact_number(millions)} x {exact_number(MB_PER_MILLION_PARAMETERS)}"
        answer.explanation = [
            row("usable MB", card, exact_number(usable)),
            row(
                "MB per example",
                f"{model} + {exact_number(megapixels)} x {MB_PER_MEGAPIXEL}",
                exact_number(per_example),
            ),
            row("batch size", f"floor({exact_number(usable)} / {exact_number(per_example)})", answer.batch_size),
        ]
    return answer


def _precision_multiplier(request: EstimateQuickBatchSizeRequest) -> int | Fraction:
    refuse_both("", precision=request.precision, precision_multiplier=request.precision_multiplier)
    if request.precision_multiplier:
        return rational(request.precision_multiplier)
    return 1 if request.precision in (None, "fp32") else HALF_PRECISION_MULTIPLIER
