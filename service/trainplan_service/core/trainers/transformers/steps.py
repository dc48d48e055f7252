"""How Hugging Face's Trainer counts, by release. There are floats exactly where it has them.

The letters in the comments are those of docs/formulas.md: m is the micro batch, g the accumulation, w the ranks, D the
examples, E the epochs and M max_steps.
"""

from bisect import bisect_left
from functools import lru_cache
from math import ceil, lcm
from typing import NamedTuple

from trainplan_service.core.batch.releases import OLDEST, Release, at_release
from trainplan_service.core.batch.steps import StepInputs, Steps, given_max_steps
from trainplan_service.core.errors import RefusalError
from trainplan_service.core.exact import ceil_div, rational
from trainplan_service.core.explain import exact_number, rounded_float
from trainplan_service.core.schema.run import Run


class Loop(NamedTuple):
    """What differs among the releases' training loops."""

    plans_short_step: bool  # An epoch's leftover micro batches count as a step in the plan.
    miscounts_tail: bool  # A bug: the size of an epoch's last step comes from the number of examples.
    flushes: bool  # An epoch's last micro batch forces a step. Otherwise leftovers join the next epoch's first step.


LOOPS = {
    OLDEST: Loop(plans_short_step=False, miscounts_tail=False, flushes=False),
    (4, 46): Loop(plans_short_step=False, miscounts_tail=True, flushes=False),
    (4, 47): Loop(plans_short_step=False, miscounts_tail=True, flushes=True),
    (4, 52): Loop(plans_short_step=True, miscounts_tail=False, flushes=True),
}
RAISES_ON_EMPTY_EPOCH = (4, 51)
READS_RATIO_OF_ONE_AS_A_STEP = (5, 0)


class Epoch(NamedTuple):
    loaded: int  # L: the micro batches that the data loader has for one rank
    fetched: int  # F: those that the loop runs
    planned_steps: int  # U


class Progress(NamedTuple):
    steps: int  # X
    micro_batches: int  # K, on one rank


def count_steps(given: StepInputs) -> Steps:
    run, epoch = given.run, measure_epoch(given)
    if run.max_steps:
        return train_for_steps(given, epoch, given_max_steps(given, run.max_steps))
    if epoch.loaded == 0 and given.release >= RAISES_ON_EMPTY_EPOCH:
        at_once = given.batch.micro * given.batch.ranks
        problem = (
            f"is true, but {given.rows:,} examples do not fill one micro batch of {at_once:,} over all GPUs, "
            "and transformers raises; set it to false"
        )
        raise RefusalError("TRAINER_WOULD_FAIL", "run.drop_last", problem)
    epochs = run.epochs or Run.DEFAULT_EPOCHS
    planned = ceil(epochs * epoch.planned_steps)  # S = ceil(E U)
    if given.explanation:
        product = f"{epoch.planned_steps:,} x {exact_number(epochs)} epochs"
        exact = rational(epochs) * epoch.planned_steps
        formula = rounded_float(ceil, product, exact=exact, double=epochs * epoch.planned_steps)
        given.explanation.add("total steps", formula, planned)
    return _train(given, epoch, planned, passes=ceil(epochs))  # N = ceil(E)


def count_warmup(given: StepInputs, planned: int) -> int:
    ratio, explanation = given.run.warmup_ratio or Run.DEFAULT_WARMUP_RATIO, given.explanation
    if ratio == 1 and given.release >= READS_RATIO_OF_ONE_AS_A_STEP:
        if explanation:
            explanation.add("warmup steps", "1; from 5.0 on, transformers reads a ratio of 1 as a count of steps", 1)
        return 1
    warmup = ceil(planned * ratio)
    if explanation:
        product = f"{planned:,} x {exact_number(ratio)} warmup ratio"
        formula = rounded_float(ceil, product, exact=planned * rational(ratio), double=planned * ratio)
        explanation.add("warmup steps", formula, warmup)
    return warmup


def agrees_with_textbook(run: Run) -> bool:
    """In the newest release, whole epochs without drop_last have ceil(D / (m g w)) steps each."""
    return not run.drop_last and (run.epochs or Run.DEFAULT_EPOCHS) % 1 == 0


@lru_cache(maxsize=64)
def _loop(release: Release) -> Loop:
    return at_release(LOOPS, release)


def measure_epoch(given: StepInputs) -> Epoch:
    rows, drop_last, loop, explanation = given.rows, given.run.drop_last, _loop(given.release), given.explanation
    micro, accumulation, ranks = given.batch

    # L = ceil(D / (m w)), or its floor with drop_last, which never looks at g.
    loaded = rows // (micro * ranks) if drop_last else ceil_div(rows, micro * ranks)
    if explanation:
        formula = f"{'floor' if drop_last else 'ceil'}({rows:,} / ({micro:,} x {ranks:,} ranks))"
        explanation.add("micro batches per epoch", formula, loaded)

    # U = ceil(L / g) from 4.52 on, and floor(L / g) before. It is at least 1.
    steps = ceil_div(loaded, accumulation) if loop.plans_short_step else loaded // accumulation
    if explanation:
        formula = f"{'ceil' if loop.plans_short_step else 'floor'}({loaded:,} / {accumulation:,} accumulation)"
        explanation.add("steps per epoch", formula if steps else f"max({formula}, 1)", max(steps, 1))

    # F = L - t + min(t, R) from 4.46 to 4.51, where t = L mod g, and R = D mod g, or g if that is 0.
    fetched = loaded
    if loop.miscounts_tail:
        tail, miscounted_tail = loaded % accumulation, rows % accumulation or accumulation
        fetched = loaded - tail + min(tail, miscounted_tail)
        if explanation and fetched < loaded:
            remainder = f"{rows:,} - floor({rows:,} / {accumulation:,}) x {accumulation:,}"
            remark = "this release takes the last step's micro batches from the number of examples"
            formula = f"{loaded:,} - {tail:,} left over + ({remainder}); {remark}"
            explanation.add("micro batches run per epoch", formula, fetched)
    return Epoch(loaded=loaded, fetched=fetched, planned_steps=max(steps, 1))


def train_for_steps(given: StepInputs, epoch: Epoch, max_steps: int) -> Steps:
    """max_steps overrides the epochs, also upwards."""
    return _train(given, epoch, planned=max_steps, passes=ceil_div(max_steps, epoch.planned_steps))  # N = ceil(M / U)


def _train(given: StepInputs, epoch: Epoch, planned: int, passes: int) -> Steps:
    """The loop stops at the planned steps, or after that many passes over the data."""
    if epoch.loaded == 0:
        if given.explanation:
            given.explanation.add("executed steps", "0; the data does not fill one micro batch on every rank", 0)
        return Steps(per_epoch=epoch.planned_steps, planned=planned, executed=0, examples_seen=0)
    if _loop(given.release).flushes:
        progress = _train_with_flush(given, epoch, planned, passes)
    else:
        progress = _train_with_carry(given, epoch, planned, passes)
    seen = _examples_seen(given, epoch, progress.micro_batches)
    return Steps(per_epoch=epoch.planned_steps, planned=planned, executed=progress.steps, examples_seen=seen)


def _train_with_flush(given: StepInputs, epoch: Epoch, planned: int, passes: int) -> Progress:
    accumulation = given.batch.accumulation
    # A = ceil(L / g) real steps in an epoch. If its last micro batch is never fetched, nothing forces the last one.
    all_fetched = epoch.fetched == epoch.loaded
    real_steps = ceil_div(epoch.loaded, accumulation) if all_fetched else epoch.loaded // accumulation
    if passes * real_steps < planned:  # X = N A, and K = N F
        if given.explanation:
            rounding = "ceil" if all_fetched else "floor"
            formula = f"{passes:,} epochs x {rounding}({epoch.fetched:,} / {accumulation:,} accumulation)"
            given.explanation.add("executed steps", formula, passes * real_steps)
        return Progress(steps=passes * real_steps, micro_batches=passes * epoch.fetched)
    # X = S, and K = q F + min((j + 1) g, F), where the last step is number j of epoch q, both counted from 0.
    last_epoch, last_step = divmod(planned - 1, real_steps)
    in_last_epoch = min((last_step + 1) * accumulation, epoch.fetched)
    return Progress(steps=planned, micro_batches=last_epoch * epoch.fetched + in_last_epoch)


def _train_with_carry(given: StepInputs, epoch: Epoch, planned: int, passes: int) -> Progress:
    accumulation = given.batch.accumulation
    if epoch.fetched == epoch.loaded and epoch.loaded < accumulation:
        return Progress(
            steps=planned, micro_batches=_micro_batches_of_short_epochs(planned, epoch.loaded, accumulation)
        )
    # X = min(S, floor(N F / g)), and K = min(S g, N F).
    available = passes * epoch.fetched
    steps = min(planned, available // accumulation)
    if given.explanation and steps < planned:
        formula = f"floor({passes:,} epochs x {epoch.fetched:,} / {accumulation:,} accumulation)"
        given.explanation.add("executed steps", formula, steps)
    return Progress(steps=steps, micro_batches=min(planned * accumulation, available))


def _micro_batches_of_short_epochs(steps: int, loaded: int, accumulation: int) -> int:
    """An epoch that is shorter than a step ends with a step too.

    So K is the least k for which floor(k / g) + floor(k / L) - floor(k / lcm(g, L)) = S. The pattern repeats every
    lcm(g, L) micro batches, where both kinds of step fall together.
    """
    period = lcm(accumulation, loaded)
    steps_per_period = period // accumulation + period // loaded - 1
    periods, further_steps = divmod(steps, steps_per_period)
    further = bisect_left(range(period), further_steps, key=lambda k: k // accumulation + k // loaded)
    return periods * period + further


def _examples_seen(given: StepInputs, epoch: Epoch, micro_batches: int) -> int:
    """floor(K / F) min(F m w, P) + (K mod F) m w, where P is the examples in a full epoch."""
    at_once = given.batch.micro * given.batch.ranks
    # On several GPUs, accelerate repeats examples until every rank has a full micro batch.
    in_full_epoch = given.rows if given.batch.ranks == 1 else epoch.loaded * at_once
    epochs, further = divmod(micro_batches, epoch.fetched)
    return epochs * min(epoch.fetched * at_once, in_full_epoch) + further * at_once
