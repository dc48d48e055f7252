"""How Lightning counts. Its sampler pads every rank's share to one size, and an epoch's leftovers always step."""

from trainplan_service.core.batch.steps import Batch, StepInputs, Steps, plan_whole_epochs, take_every_step
from trainplan_service.core.exact import ceil_div


def micro_batches_per_epoch(rows: int, batch: Batch, drop_last: bool) -> int:
    share = ceil_div(rows, batch.ranks)
    return share // batch.micro if drop_last else ceil_div(share, batch.micro)


def count_steps(given: StepInputs) -> Steps:
    rows, drop_last, explanation = given.rows, given.run.drop_last, given.explanation
    micro, accumulation, ranks = given.batch
    share = ceil_div(rows, ranks)  # n = ceil(D / w), even with drop_last
    loaded = micro_batches_per_epoch(rows, given.batch, drop_last)  # L = ceil(n / m), or its floor
    per_epoch = ceil_div(loaded, accumulation)  # U = ceil(L / g)
    if explanation:
        formula = f"{'floor' if drop_last else 'ceil'}(ceil({rows:,} / {ranks:,} ranks) / {micro:,})"
        explanation.add("micro batches per epoch", formula, loaded)
        explanation.add("steps per epoch", f"ceil({loaded:,} / {accumulation:,} accumulation)", per_epoch)
    planned = plan_whole_epochs(given, per_epoch)  # S = min(U E, M)
    examples_per_epoch = ranks * min(loaded * micro, share)  # P = w min(L m, n)
    return take_every_step(given, per_epoch, planned, examples_per_epoch)
