"""Axolotl works out the steps itself, in floating point, and hands them to a current Trainer as max_steps."""

from fractions import Fraction
from math import ceil, floor, ulp

from trainplan_service.core.batch.releases import NEWEST
from trainplan_service.core.batch.steps import StepInputs, Steps, given_max_steps
from trainplan_service.core.exact import rational
from trainplan_service.core.explain import exact_number, rounded_float
from trainplan_service.core.trainers.transformers.steps import measure_epoch, train_for_steps

# These hold when a config gives neither warmup_ratio nor warmup_steps.
DEFAULT_WARMUP_RATIO = 0.03
MOST_DEFAULT_WARMUP = 100


def count_steps(given: StepInputs) -> Steps:
    trainer = given._replace(release=NEWEST)
    epoch = measure_epoch(trainer)
    if given.run.max_steps:
        return train_for_steps(trainer, epoch, given_max_steps(given, given.run.max_steps))
    return train_for_steps(trainer, epoch, _steps_in_epochs(given, "total steps"))


def count_warmup(given: StepInputs, planned: int) -> int:
    """floor(r min(T, M)). The default ratio gives at most 100 steps, and a result of 1 becomes 2."""
    run, explanation = given.run, given.explanation
    steps = planned
    if run.max_steps and run.epochs:
        steps_in_epochs = _steps_in_epochs(given, "steps in the epochs")
        steps = min(steps_in_epochs, run.max_steps)
        if explanation:
            explanation.add("steps that warmup counts", f"min({steps_in_epochs:,}, {run.max_steps:,} max_steps)", steps)

    is_default = run.warmup_ratio is None
    ratio = DEFAULT_WARMUP_RATIO if run.warmup_ratio is None else run.warmup_ratio
    by_ratio = floor(ratio * steps)
    warmup = min(by_ratio, MOST_DEFAULT_WARMUP) if is_default else by_ratio
    if warmup == 1:
        warmup = 2

    if explanation:
        product = f"{steps:,} x {exact_number(ratio)} {'by default' if is_default else 'warmup ratio'}"
        formula = rounded_float(floor, product, exact=steps * rational(ratio), double=ratio * steps)
        explanation.add("warmup steps" if warmup == by_ratio else "warmup by ratio", formula, by_ratio)
        if warmup < by_ratio:
            explanation.add("warmup steps", f"min({by_ratio:,}, {warmup}); Axolotl caps its default warmup", warmup)
        if warmup > by_ratio:
            explanation.add("warmup steps", f"max({by_ratio}, {warmup}); Axolotl turns a warmup of 1 into 2", warmup)
    return warmup


def _steps_in_epochs(given: StepInputs, quantity: str) -> int:
    """T = ceil(D E / (m g w)). It can be fewer than Trainer's epochs have, which cuts the last one short."""
    rows, epochs, size = given.rows, given.run.epochs or 1, given.batch.size
    quotient = max(rows * epochs / size, ulp(0))  # However small, it is above 0.
    steps = ceil(quotient)
    if given.explanation:
        exact = Fraction(rows * rational(epochs), size)
        formula = f"{rows:,} x {exact_number(epochs)} epochs / {size:,}"
        given.explanation.add(quantity, rounded_float(ceil, formula, exact=exact, double=quotient), steps)
    return steps
