"""SizeGpus: the fewest GPUs that meet a deadline, at a speed that the caller has measured."""

from fractions import Fraction
from math import ceil

from trainplan_service.core.catalog import Catalog
from trainplan_service.core.errors import RefusalError, required
from trainplan_service.core.exact import ceil_div, rational, round_product
from trainplan_service.core.explain import exact_number, row
from trainplan_service.core.limits import INT32_MAX
from trainplan_service.core.schema.calculators import SizeGpusRequest, SizeGpusResponse
from trainplan_service.core.schema.common import Notice

SECONDS_PER_HOUR = 3600


def check_window(deadline_hours: float | None, setup_hours: float) -> None:
    if deadline_hours is not None and setup_hours >= deadline_hours:
        problem = (
            f"is {setup_hours:g}, which leaves no time to train; give less than deadline_hours, {deadline_hours:g}"
        )
        raise RefusalError("CONFLICTING_FIELDS", "setup_hours", problem)


def size_gpus(request: SizeGpusRequest, _: Catalog) -> SizeGpusResponse:
    per_epoch, epochs = required(request.tokens_per_epoch, "tokens_per_epoch"), rational(request.epochs)
    measured = rational(required(request.tokens_per_second_per_gpu, "tokens_per_second_per_gpu"))
    deadline, setup = rational(required(request.deadline_hours, "deadline_hours")), rational(request.setup_hours)
    scaling, utilization = rational(request.scaling_efficiency), rational(request.utilization)
    check_window(request.deadline_hours, request.setup_hours)

    tokens = Fraction(per_epoch * epochs)
    rate = measured * scaling * utilization
    seconds = (deadline - setup) * SECONDS_PER_HOUR
    raw = tokens / (rate * seconds)
    gpus = ceil(raw)
    if gpus > INT32_MAX:
        raise RefusalError("RESULT_TOO_LARGE", "required_gpus", f"would be above {INT32_MAX:,}; give a later deadline")
    hours = setup + tokens / (gpus * rate * SECONDS_PER_HOUR)

    nodes, gpus_paid_for, cost = None, gpus, None
    if request.gpus_per_node:
        nodes = ceil_div(gpus, request.gpus_per_node)
        gpus_paid_for = nodes * request.gpus_per_node
    if request.usd_per_gpu_hour is not None:
        cost = float(gpus_paid_for * hours * rational(request.usd_per_gpu_hour))
    answer = SizeGpusResponse(
        required_gpus=gpus,
        raw_gpu_requirement=float(raw),
        total_tokens=round_product(per_epoch, epochs),
        provisioned_tokens_per_second=float(gpus * rate),
        hours=float(hours),
        gpu_hours=float(gpus * hours),
        node_count=nodes,
        cost_usd=cost,
    )
    if gpus > 1 and scaling == 1:
        message = f"{gpus:,} GPUs are assumed to scale perfectly. Give scaling_efficiency, or ask PlanRun (/v1/plan)."
        answer.warnings.append(Notice(code="perfect_scaling_assumed", message=message))
    if request.explain:
        all_tokens, gpu_rate, window = exact_number(tokens), exact_number(rate), exact_number(seconds)
        losses = f"{exact_number(scaling)} scaling x {exact_number(utilization)} utilization"
        quotient = f"{all_tokens} / ({gpu_rate} x {window})"
        answer.explanation = [
            row("total tokens", f"{per_epoch:,} x {exact_number(epochs)} epochs", all_tokens),
            row("effective tokens a second per GPU", f"{exact_number(measured)} x {losses}", gpu_rate),
            row("seconds to train", f"({exact_number(deadline)} - {exact_number(setup)}) hours x 3,600", window),
            row("raw GPUs", quotient, raw),
            row("required GPUs", f"ceil({quotient})", gpus),
            row("hours", f"{exact_number(setup)} + {all_tokens} / ({gpus:,} x {gpu_rate} x 3,600)", hours),
        ]
    return answer
