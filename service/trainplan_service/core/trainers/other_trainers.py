"""How Lightning, torchtune and Megatron-LM count."""

from math import ceil, floor

from trainplan_service.core.batch.steps import Batch, Steps, Version, examples_in
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.exact import ceil_div, rational, round_product
from trainplan_service.core.schema.run import Run


def lightning_steps(rows: int, batch: Batch, run: Run, _: Version) -> Steps:
    share = ceil_div(rows, batch.ranks)  # the sampler pads, even with drop_last
    loaded = share // batch.micro if run.drop_last else ceil_div(share, batch.micro)
    per_epoch = ceil_div(loaded, batch.accumulation)
    return _whole_epochs(per_epoch, batch.ranks * min(loaded * batch.micro, share), batch, run)


def torchtune_steps(rows: int, batch: Batch, run: Run, _: Version) -> Steps:
    loaded = ceil_div(rows, batch.ranks) // batch.micro  # it always drops the last
    per_epoch = loaded // batch.accumulation
    if run.max_steps_per_epoch and run.max_steps_per_epoch <= per_epoch:
        return _whole_epochs(run.max_steps_per_epoch, run.max_steps_per_epoch * batch.size, batch, run)
    return _whole_epochs(per_epoch, loaded * batch.micro * batch.ranks, batch, run)  # leftovers run, with no step


def _whole_epochs(per_epoch: int, examples_per_epoch: int, batch: Batch, run: Run) -> Steps:
    """max_steps only caps these trainers. Neither has a warmup ratio, so the textbook's rounding gives the steps."""
    epochs = run.epochs or 1
    if epochs != int(epochs):
        problem = f"is {epochs:g}, but {run.trainer} takes only whole epochs; give {ceil(epochs)}, with run.max_steps"
        raise RefusalError("TRAINER_WOULD_FAIL", "run.epochs", problem)
    planned = per_epoch * int(epochs)
    if run.max_steps:
        planned = min(planned, run.max_steps) if run.epochs else run.max_steps
    seen = examples_in(planned, per_epoch, examples_per_epoch, batch)
    return Steps(
        per_epoch, planned, planned if per_epoch else 0, seen, round_product(planned, rational(run.warmup_ratio or 0))
    )


def megatron_steps(rows: int, batch: Batch, run: Run, _: Version) -> Steps:
    """It has no epochs: they become --train-samples. Warmup is counted in samples, so it may end inside a step."""
    planned = run.max_steps or floor(rows * rational(run.epochs or 1)) // batch.size
    return Steps(
        rows // batch.size, planned, planned, planned * batch.size, ceil(planned * rational(run.warmup_ratio or 0))
    )
