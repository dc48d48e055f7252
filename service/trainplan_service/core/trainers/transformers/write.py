"""Write a script for transformers' Trainer."""

from typing import Any

from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.launchers.torchrun import torchrun_flags
from trainplan_service.core.trainers.transformers import script, write_arguments


def command(draft: Draft) -> str:
    return f"torchrun {torchrun_flags(draft.launch)} {draft.spec.filename}"


def write(draft: Draft) -> str:
    job, release = draft.job, draft.release
    keys = {"output_dir": "output", **write_arguments.write_batch(draft, release)}
    if job is None:
        return _arguments_alone(draft, keys)
    keys |= write_arguments.write_training(draft, job, release)
    keys |= write_arguments.write_checkpointing(draft, release)
    keys |= write_arguments.write_liger(draft, job, release)
    data, evaluation = "train_data = load_from_disk(data_path)", ", eval_dataset=eval_data"
    if draft.launch.run.validation_fraction:
        split = "train_test_split(validation_fraction, seed=0)"
        data = f"train_data, eval_data = load_from_disk(data_path).{split}.values()"
    elif "eval_strategy" in keys:
        data += f'\n    eval_data = load_from_disk("{FILL_IN}_EVALUATION_DATASET")'
    else:
        evaluation = ""
    return f"""\
{draft.header()}{script.imports(job, "Trainer", "TrainingArguments")}
{script.data_constants(draft, job)}
args = {script.call("TrainingArguments", keys)}


{script.load_model(draft, job, release)}

if __name__ == "__main__":
    from datasets import load_from_disk

    {data}
    trainer = Trainer(model=load_model(), args=args, train_dataset=train_data{evaluation})
    trainer.train()
    trainer.save_model()
"""


def _arguments_alone(draft: Draft, keys: dict[str, Any]) -> str:
    launch = draft.launch
    notes = f"# For {launch.layout.gpu_count} GPU(s), one process each.\n"
    if draft.packed:
        notes += "# The batch counts packed rows.\n"
    if launch.run.validation_fraction:
        notes += f"# Hold out {launch.run.validation_fraction!r} of the dataset for validation.\n"
    length = f"max_length = {launch.sequence_length}\n" if launch.sequence_length else ""
    arguments = script.call("TrainingArguments", keys)
    return f"from transformers import TrainingArguments\n\n{notes}{length}args = {arguments}\n"
