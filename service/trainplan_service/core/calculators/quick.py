"""EstimateQuickBatchSize: a popular rule of thumb, reproduced faithfully."""

from fractions import Fraction
from math import floor

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import refuse_both, required
from trainplan_service.core.exact import rational
from trainplan_service.core.explain import number, row
from trainplan_service.core.schema.calculators import EstimateQuickBatchSizeRequest, EstimateQuickBatchSizeResponse
from trainplan_service.core.schema.common import Notice

MB_PER_MILLION_PARAMETERS, MB_PER_MEGAPIXEL = Fraction(4, 100), 180  # the rule's own, for each example
HALF_PRECISION_MULTIPLIER = 2  # ours: half the bytes. ResNet-50 traces give 1.93.
HOPEFUL = (
    "This rule has no fixed cost and no sequence length, so it is far too hopeful. Gate on EstimateMemory (/v1/memory)."
)


def estimate_quick_batch_size(request: EstimateQuickBatchSizeRequest, _: Catalog) -> EstimateQuickBatchSizeResponse:
    gigabytes = rational(required(request.gpu_memory_gb, "gpu_memory_gb"))
    millions = rational(required(request.model_parameters_millions, "model_parameters_millions"))
    refuse_both("", precision=request.precision, precision_multiplier=request.precision_multiplier)
    by_precision = 1 if request.precision in (None, "fp32") else HALF_PRECISION_MULTIPLIER
    multiplier, megapixels = rational(request.precision_multiplier or by_precision), rational(request.input_megapixels)
    usable = gigabytes * 1024 * rational(request.memory_headroom) * multiplier
    per_example = millions * MB_PER_MILLION_PARAMETERS + megapixels * MB_PER_MEGAPIXEL
    raw = usable / per_example
    answer = EstimateQuickBatchSizeResponse(floor(raw), float(raw), warnings=[Notice("rule_of_thumb", HOPEFUL)])
    states = millions * 10**6 * 4 * (2 if request.precision == "bf16" else 4)  # a weight, a gradient and two moments
    if states > gigabytes * 2**30:
        message = (
            f"Weights, gradients and Adam's state alone take {float(states) / 2**30:,.1f} GB, more than the card has."
        )
        answer.warnings.append(Notice("states_exceed_memory", message))
    if request.explain:
        factors = f"{number(gigabytes)} GB x 1,024 x {number(request.memory_headroom)} x {number(multiplier)}"
        answer.explanation = [
            row("usable MB", factors, usable),
            row("MB per example", f"{number(millions)} x 0.04 + {number(megapixels)} x 180", per_example),
            row("batch size", f"floor({number(usable)} / {number(per_example)})", answer.batch_size),
        ]
    return answer
