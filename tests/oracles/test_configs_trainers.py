"""The written files, in the real programs that read them."""

import dataclasses
import json
import os
import shlex
from importlib import import_module
from pathlib import Path

import pytest
import transformers
from accelerate.commands.config.config_args import load_config_from_file
from peft.utils.constants import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as PEFT_TARGETS

from tests.core.configs.helpers import CATALOG, MODEL, check, launch
from tests.oracles.tiny_runs import LLAMA, run_command, save_model, text, write_files
from trainplan_service.core.launch_files import write_configs

LENGTH = 8
# The job, the run, the micro batch and the accumulation. No dataset divides evenly.
RUNS = [
    ({}, {"dataset_examples": 91, "epochs": 2, "warmup_ratio": 0.1}, 3, 4),
    ({}, {"dataset_examples": 57, "epochs": 1.5, "warmup_ratio": 0.28, "drop_last": True}, 2, 3),
    ({"method": "lora"}, {"dataset_examples": 23, "max_steps": 11, "warmup_steps": 4}, 2, 2),
    ({"optimizer": "sgd"}, {"dataset_examples": 50, "validation_fraction": 0.15, "warmup_ratio": 0.5}, 1, 3),
]


def write(folder, planned, name):
    (config, *_), _ = write_configs(planned, [name])
    folder.mkdir(exist_ok=True)
    (folder / config.filename).write_text(config.content)
    return str(folder / config.filename)


def test_the_trainer_takes_the_predicted_steps_on_two_ranks(tmp_path):
    model = save_model(tmp_path / "model", LLAMA, transformers.AutoModelForCausalLM)
    schedules = {}
    for index, (job, run, micro, accumulation) in enumerate(RUNS):
        job = {"hf_config": LLAMA, "sequence_length": LENGTH, "precision": "fp32", **job}
        batch = {"per_device_batch_size": micro, "gradient_accumulation_steps": accumulation}
        planned, folder = launch(job, run, gpu_count=2, gradient_checkpointing=True, **batch), tmp_path / str(index)
        examples = [{"text": text(each, LENGTH)} for each in range(run["dataset_examples"])]
        write_files(folder, write_configs(planned, ["training_arguments"])[0], model, examples)
        schedules[folder] = planned.schedule

    runner = Path(__file__).with_name("configs_runner.py")
    run_command(shlex.join(["torchrun", "--nproc_per_node", "2", *map(str, [runner, *schedules])]), tmp_path)

    for folder, schedule in schedules.items():
        predicted = {name: getattr(schedule, name) for name in ("total_steps", "executed_steps", "warmup_steps")}
        assert json.loads((folder / "observed.json").read_text()) == {"world_size": 2, **predicted}


def parse_with_trl(path, stage="sft"):
    parser = import_module(f"trl.scripts.{stage}").make_parser()
    _, training, model, _ = parser.parse_args_and_config(["--config", path, "--use_cpu"], fail_with_unknown_args=True)
    return training, model


@pytest.mark.parametrize(("job", "layout", "run"), [
    ({}, {}, {"warmup_ratio": 0.1}),
    ({"method": "lora", "kernels": "fused"}, {"gradient_checkpointing": True}, {"packing": True}),
    ({"method": "qlora", "lora_targets": ["q_proj"]}, {"gpu_count": 8, "sharding": "fsdp"}, {"max_steps": 7}),
    ({"stage": "dpo"}, {"gpu_count": 16, "sharding": "hybrid"}, {"validation_fraction": 0.1}),
])  # fmt: skip
def test_trl_accepts_our_file(tmp_path, monkeypatch, job, layout, run):
    monkeypatch.setattr(os, "environ", os.environ.copy())  # TrainingArguments leaves FSDP's settings there
    planned = launch(MODEL | job, run, per_device_batch_size=3, gradient_accumulation_steps=5, **layout)
    job = planned.workload.job
    training, model = parse_with_trl(write(tmp_path, planned, "trl"), job.stage)
    assert (training.per_device_train_batch_size, training.gradient_accumulation_steps) == (3, 5)
    assert (training.max_length, training.warmup_steps) == (job.sequence_length, planned.schedule.warmup_steps)
    assert training.activation_checkpointing == planned.layout.gradient_checkpointing
    assert bool(training.fsdp) == (planned.layout.sharding != "ddp")
    assert (model.use_peft, model.load_in_4bit) == (job.method != "full", job.method == "qlora")


def test_we_fill_in_the_defaults_that_trl_does(tmp_path):
    content = "model_name_or_path: meta-llama/Llama-3.2-1B\ndataset_name: x\nuse_peft: true\n"
    (tmp_path / "trl.yaml").write_text(content)
    (training, model), ours = parse_with_trl(str(tmp_path / "trl.yaml")), check(content)
    assert (ours.job.lora_rank, ours.job.lora_dropout) == (model.lora_r, model.lora_dropout)
    assert (ours.job.sequence_length, ours.run.epochs) == (training.max_length, training.num_train_epochs)
    assert ours.layout.per_device_batch_size == training.per_device_train_batch_size
    assert ours.layout.gradient_checkpointing == training.activation_checkpointing
    assert (ours.job.precision, model.dtype, training.bf16) == ("bf16_mixed", "float32", True)


def test_default_lora_targets_are_pefts():
    configs = {model.hf_config["model_type"]: model.hf_config for model in CATALOG.models}
    for family, config in (configs | {"phi": {"model_type": "phi"}}).items():
        if family in PEFT_TARGETS:
            answer = check("model_name_or_path: any\nuse_peft: true\nmax_length: 64", job={"hf_config": config})
            if family == "gemma4":  # Its pattern keeps the same two names out of the towers.
                assert PEFT_TARGETS[family].endswith(f"({'|'.join(answer.job.lora_targets)})")
            else:
                assert list(answer.job.lora_targets) == PEFT_TARGETS[family], family


def test_every_default_of_training_arguments_is_known():
    fields = dataclasses.fields(transformers.TrainingArguments)
    defaults = {each.name: each.default for each in fields if each.default is not dataclasses.MISSING}
    assert check(json.dumps(defaults), job=MODEL).unmodeled == []


@pytest.mark.parametrize("sharding", ["ddp", "zero3", "fsdp", "hybrid"])
def test_accelerate_loads_our_file(tmp_path, sharding):
    config, *_ = write_configs(launch(MODEL, gpu_count=16, sharding=sharding), ["accelerate"])[0]
    (tmp_path / config.filename).write_text(config.content)
    loaded = load_config_from_file(str(tmp_path / config.filename))
    assert (loaded.num_processes, loaded.num_machines) == (16, 2)
    assert loaded.distributed_type == {"ddp": "MULTI_GPU", "zero3": "DEEPSPEED"}.get(sharding, "FSDP")
