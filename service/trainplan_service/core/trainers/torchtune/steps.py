"""How torchtune counts. It always drops a short micro batch, and an epoch's leftover ones run without a step."""

from trainplan_service.core.batch.steps import StepInputs, Steps, plan_whole_epochs, take_every_step
from trainplan_service.core.exact import ceil_div


def count_steps(given: StepInputs) -> Steps:
    rows, cap, explanation = given.rows, given.run.max_steps_per_epoch, given.explanation
    micro, accumulation, ranks = given.batch
    loaded = ceil_div(rows, ranks) // micro  # L = floor(ceil(D / w) / m)
    per_epoch = loaded // accumulation  # U = min(floor(L / g), max_steps_per_epoch)
    examples_per_epoch = loaded * micro * ranks
    if cap and cap <= per_epoch:
        per_epoch, examples_per_epoch = cap, cap * given.batch.size
    if explanation:
        explanation.add("micro batches per epoch", f"floor(ceil({rows:,} / {ranks:,} ranks) / {micro:,})", loaded)
        formula = f"floor({loaded:,} / {accumulation:,} accumulation)"
        explanation.add(
            "steps per epoch", f"min({formula}, {cap:,} max_steps_per_epoch)" if cap else formula, per_epoch
        )
    planned = plan_whole_epochs(given, per_epoch)  # S = U E
    return take_every_step(given, per_epoch, planned, examples_per_epoch)
