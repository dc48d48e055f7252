"""How Hugging Face's Trainer counts, by release, and Axolotl on top of it. Floats are where the trainers have them."""

from bisect import bisect_left
from dataclasses import replace
from math import ceil, lcm

from trainplan_service.core.batch.steps import Batch, Steps, Version
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.exact import ceil_div
from trainplan_service.core.schema.run import Run

AXOLOTL_WARMUP_RATIO, AXOLOTL_MOST_WARMUP = 0.03, 100  # when a config gives neither key


def transformers_steps(rows: int, batch: Batch, run: Run, version: Version) -> Steps:
    micro, accumulation, ranks = batch
    epochs, ratio = run.epochs or 1, run.warmup_ratio or 0
    loaded = rows // (micro * ranks) if run.drop_last else ceil_div(rows, micro * ranks)  # micro batches on a rank
    if not loaded and not run.max_steps and version >= (4, 51):
        problem = f"is true, but {rows:,} examples do not fill one micro batch of {micro * ranks:,} over all GPUs"
        raise RefusalError(
            "TRAINER_WOULD_FAIL", "run.drop_last", f"{problem}, and transformers raises; set it to false"
        )
    per_epoch = max(ceil_div(loaded, accumulation) if version >= (4, 52) else loaded // accumulation, 1)
    planned = run.max_steps or ceil(epochs * per_epoch)
    warmup = 1 if ratio == 1 and version >= (5, 0) else ceil(planned * ratio)  # 5.x reads 1.0 as a count of steps
    if not loaded:
        return Steps(per_epoch, planned, 0, 0, warmup)

    passes = ceil_div(planned, per_epoch) if run.max_steps else ceil(epochs)
    fetched = loaded
    if (4, 46) <= version < (4, 52):  # a bug: the last step's micro batches are counted from the examples
        tail = loaded % accumulation
        fetched += min(tail, rows % accumulation or accumulation) - tail
    count = _flushed if version >= (4, 47) else _carried
    executed, micro_batches = count(planned, passes, loaded, fetched, accumulation)
    # On several GPUs accelerate repeats examples until every rank has a full micro batch.
    in_epoch = min(fetched * micro * ranks, rows if ranks == 1 else loaded * micro * ranks)
    seen = micro_batches // fetched * in_epoch + micro_batches % fetched * micro * ranks
    return Steps(per_epoch, planned, executed, seen, warmup)


def _flushed(planned: int, passes: int, loaded: int, fetched: int, accumulation: int) -> tuple[int, int]:
    """Steps taken and micro batches run, when an epoch's last micro batch forces a step."""
    in_epoch = ceil_div(loaded, accumulation) if fetched == loaded else loaded // accumulation
    if passes * in_epoch < planned:
        return passes * in_epoch, passes * fetched
    whole, last = divmod(planned - 1, in_epoch)
    return planned, whole * fetched + min((last + 1) * accumulation, fetched)


def _carried(planned: int, passes: int, loaded: int, fetched: int, accumulation: int) -> tuple[int, int]:
    """The same, when leftover micro batches join the next epoch's first step."""
    if not fetched == loaded < accumulation:
        return min(planned, passes * fetched // accumulation), min(planned * accumulation, passes * fetched)
    # An epoch shorter than a step ends with a step too. The pattern repeats once both fall together.
    period = lcm(accumulation, loaded)
    whole, rest = divmod(planned, period // accumulation + period // loaded - 1)
    within = bisect_left(range(period), rest, key=lambda run: run // accumulation + run // loaded)
    return planned, whole * period + within


def axolotl_steps(rows: int, batch: Batch, run: Run, _: Version) -> Steps:
    """Axolotl works out the steps itself, and hands them to a current Trainer as max_steps."""
    own = run.max_steps if run.max_steps and not run.epochs else ceil(rows * (run.epochs or 1) / batch.size)
    steps = transformers_steps(rows, batch, replace(run, max_steps=run.max_steps or own or 1), (5, 0))
    capped = min(own, steps.planned)
    if run.warmup_ratio is None:
        warmup = min(int(AXOLOTL_WARMUP_RATIO * capped), AXOLOTL_MOST_WARMUP)
    else:
        warmup = int(run.warmup_ratio * capped)
    return steps._replace(warmup=2 if warmup == 1 else warmup)
