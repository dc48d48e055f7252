"""From a Run and a batch to a Schedule: the rows to train on, the trainer's rule, the tokens and the warnings."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from math import ceil
from typing import NamedTuple

from trainplan_service.core.batch.steps import Batch, Steps, Version, textbook_steps
from trainplan_service.core.errors import RefusalError, quoted, refuse_both, required
from trainplan_service.core.exact import ceil_div, rational, round_product
from trainplan_service.core.schema.common import Notice
from trainplan_service.core.schema.run import Run, Schedule, Trainer
from trainplan_service.core.trainers.other_trainers import lightning_steps, megatron_steps, torchtune_steps
from trainplan_service.core.trainers.transformers.steps import axolotl_steps, transformers_steps


class Rule(NamedTuple):
    steps: Callable[[int, Batch, Run, Version], Steps]
    oldest: str | None = None  # of the releases that were run or read
    newest: str | None = None


RULES: dict[Trainer, Rule] = {
    "textbook": Rule(textbook_steps),
    "transformers": Rule(transformers_steps, "4.44", "5.27.1"),
    "lightning": Rule(lightning_steps, "2.6", "2.6.6"),
    "torchtune": Rule(torchtune_steps, "0.6", "0.6.1"),
    "axolotl": Rule(axolotl_steps, "0.19", "0.21.0"),
    "megatron": Rule(megatron_steps),
}


@lru_cache(maxsize=64)
def parse_version(text: str) -> Version:
    if match := re.fullmatch(r"v?([0-9]{1,4})\.([0-9]{1,4})([.a-z+-][.a-z0-9+-]{0,32})?", text.strip().lower()):
        return int(match[1]), int(match[2])
    raise RefusalError("INVALID_VALUE", "run.trainer_version", f'is {quoted(text)}; give a release such as "4.51.3"')


class Dataset(NamedTuple):
    """A Run, checked, with what does not depend on the batch worked out."""

    run: Run
    rows: int | None  # to train on, after the validation split and packing
    tokens: int | Fraction | None  # in those rows
    row_tokens: int | Fraction | None  # in one of them, on average
    warnings: list[Notice]

    def steps(self, batch: Batch, trainer: Trainer | None = None, version: str | None = None) -> Steps:
        """Under the run's own trainer, or another. With no dataset size, there is data for every step."""
        run = self.run
        rule = RULES[trainer or run.trainer or "textbook"]
        version = (version if trainer else run.trainer_version) or rule.newest
        rows = (run.max_steps or 0) * batch.size if self.rows is None else self.rows
        return rule.steps(rows, batch, run, parse_version(version) if version else (0, 0))

    def schedule(self, batch: Batch, trainer: Trainer | None = None, version: str | None = None) -> Schedule:
        run, size, steps = self.run, batch.size, self.steps(batch, trainer, version)
        if not trainer:
            trainer, version = run.trainer or "textbook", run.trainer_version and run.trainer_version.strip()
        counts_epochs = self.tokens is not None and (run.epochs or not run.max_steps)
        return Schedule(
            None if self.rows is None else steps.per_epoch,
            steps.planned,
            steps.executed,
            steps.warmup if run.warmup_steps is None else run.warmup_steps,
            steps.examples_seen,
            round_product(size, self.row_tokens) if self.row_tokens else None,
            round_product(steps.executed * size, self.row_tokens) if self.row_tokens else None,
            round_product(1, (self.tokens or 0) * rational(run.epochs or 1)) if counts_epochs else None,
            not run.packing,
            "full_batch" if self.rows and size >= self.rows else "stochastic" if size == 1 else "mini_batch",
            trainer,
            (version or RULES[trainer].newest) if RULES[trainer].newest else None,
        )


def read_run(run: Run, sequence_length: int | None) -> Dataset | None:
    """None when the run has neither a dataset size nor max_steps."""
    if run.dataset_tokens or run.warmup_steps is not None:
        refuse_both("run.", dataset_examples=run.dataset_examples, dataset_tokens=run.dataset_tokens)
        refuse_both("run.", warmup_ratio=run.warmup_ratio, warmup_steps=run.warmup_steps)
    warnings, mean = _check_trainer(run), run.mean_sequence_length
    if mean and sequence_length and mean > sequence_length:
        problem = f"is {mean:g}, which is more than the sequence length; give {sequence_length} or less"
        raise RefusalError("CONFLICTING_FIELDS", "run.mean_sequence_length", problem)
    size, row_tokens = run.dataset_tokens or run.dataset_examples, rational(mean) if mean else sequence_length
    if size is None:
        return (
            Dataset(run, None, None, sequence_length if run.packing else row_tokens, warnings)
            if run.max_steps
            else None
        )
    if run.validation_fraction:  # `datasets` rounds the held-out part up, in floats
        share = rational(run.validation_fraction) if run.trainer in (None, "textbook") else run.validation_fraction
        if (size := size - ceil(size * share)) < 1:
            problem = f"is {run.validation_fraction:g}, which leaves nothing to train on; give less"
            raise RefusalError("INVALID_VALUE", "run.validation_fraction", problem)
    tokens = size if run.dataset_tokens else row_tokens and size * row_tokens
    if not (run.dataset_tokens or run.packing):
        return Dataset(run, size, tokens, row_tokens, warnings)
    length = required(sequence_length, "sequence_length", "packing and run.dataset_tokens fill rows of that length")
    if not (run.dataset_tokens or mean):
        message = (
            "Packing without run.mean_sequence_length: each example is counted as a full row, so steps are too many."
        )
        warnings.append(Notice("packing_without_mean_length", message))
    return Dataset(run, ceil_div(ceil(tokens or 0), length), tokens, length, warnings)


def _check_trainer(run: Run) -> list[Notice]:
    trainer = run.trainer or "textbook"
    _, oldest, newest = RULES[trainer]
    if run.max_steps_per_epoch and trainer != "torchtune":
        problem = f"is torchtune's, but run.trainer is {trainer}; give run.max_steps"
        raise RefusalError("CONFLICTING_FIELDS", "run.max_steps_per_epoch", problem)
    if not run.trainer_version:
        return []
    version = parse_version(run.trainer_version)
    if trainer == "textbook":
        raise RefusalError(
            "MISSING_FIELD", "run.trainer", "is required beside run.trainer_version, such as transformers"
        )
    if oldest and newest and parse_version(oldest) <= version <= parse_version(newest):
        return []
    return [
        Notice(
            "version_not_checked", f"{trainer} {version[0]}.{version[1]} was not checked; the nearest rules were used."
        )
    ]


def schedule_warnings(dataset: Dataset, batch: Batch, schedule: Schedule) -> list[Notice]:
    run, executed, found = dataset.run, schedule.executed_steps, list(dataset.warnings)
    if not executed:
        return [*found, Notice("no_steps", "The run takes no optimizer step. Use a smaller batch or more data.")]
    if executed < schedule.total_steps:
        message = f"The trainer plans {schedule.total_steps:,} steps but takes {executed:,}."
        found.append(Notice("fewer_steps_than_planned", message))
    if dataset.rows and (run.epochs or not run.max_steps):
        epochs = run.epochs or 1
        # Dropping each epoch's last batch was asked for, and a run counted in samples ends on a whole step.
        slack = (
            ceil(epochs) * batch.size
            if run.drop_last
            else batch.size * (epochs != int(epochs) or run.trainer == "megatron")
        )
        if schedule.examples_seen + slack < dataset.rows * rational(epochs):
            seen = f"{schedule.examples_seen:,} examples, or {schedule.examples_seen * 100 // dataset.rows / 100:g}"
            found.append(Notice("stops_short_of_epochs", f"The run stops after {seen} of its {epochs:g} epochs."))
    if schedule.warmup_steps > executed:
        message = f"The run ends after {executed:,} steps, before its warmup of {schedule.warmup_steps:,} does."
        found.append(Notice("ends_in_warmup", message))
    return found


def count_schedule(run: Run, batch: Batch, sequence_length: int | None) -> tuple[Schedule | None, list[Notice]]:
    if (dataset := read_run(run, sequence_length)) is None:
        return None, []
    schedule = dataset.schedule(batch)
    return schedule, schedule_warnings(dataset, batch, schedule)
