"""How Megatron-LM counts. It has no epochs: they become --train-samples, which is floor(D E)."""

from math import ceil, floor

from trainplan_service.core.batch.steps import StepInputs, Steps, given_max_steps
from trainplan_service.core.exact import rational
from trainplan_service.core.explain import exact_number
from trainplan_service.core.schema.run import Run


def count_steps(given: StepInputs) -> Steps:
    rows, size, run, explanation = given.rows, given.batch.size, given.run, given.explanation
    per_epoch = rows // size
    if explanation:
        explanation.add("steps per epoch", f"floor({rows:,} / {size:,})", per_epoch)
    if run.max_steps:
        planned = given_max_steps(given, run.max_steps)
    else:
        epochs = rational(run.epochs or Run.DEFAULT_EPOCHS)
        planned = floor(rows * epochs) // size
        if explanation:
            formula = f"floor({rows:,} x {exact_number(epochs)} epochs / {size:,}); a step can span two epochs"
            explanation.add("total steps", formula, planned)
    return Steps(per_epoch=per_epoch, planned=planned, executed=planned, examples_seen=planned * size)


def count_warmup(given: StepInputs, planned: int) -> int:
    """Warmup is counted in samples, so it can end inside a step."""
    ratio = rational(given.run.warmup_ratio or Run.DEFAULT_WARMUP_RATIO)
    warmup = ceil(planned * ratio)
    if given.explanation:
        given.explanation.add("warmup steps", f"ceil({planned:,} x {exact_number(ratio)} warmup ratio)", warmup)
    return warmup
