"""transformers' TrainingArguments: written as Python; read from Python, YAML or JSON."""

from trainplan_service.core.configs.reading.reading import Key, Reading, effects
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import Draft, torchrun_flags
from trainplan_service.core.configs.writing.launch import Launch
from trainplan_service.core.launchers import fsdp
from trainplan_service.core.schema.run import Trainer
from trainplan_service.core.trainers.transformers import hugging_face, script

FILENAME = "train.py"
TRAINER: Trainer = "transformers"
MARKS = "per_device_train_batch_size num_train_epochs optim lr_scheduler_type per_device_eval_batch_size"
# A script's constants, and the keys that the usual example scripts add to TrainingArguments.
DATA_KEYS = (
    Key("job.image_size", "image_size", "count"),
    Key("run.packing", "packing", "flag"),
    Key("run.validation_fraction", "validation_fraction", "number"),
)
LENGTH_KEYS = ("max_length", "max_seq_length", "block_size", "model_max_length")
# `parse.py` files the keywords of a script's other calls under the calls' names.
KNOWN = hugging_face.KNOWN | fsdp.KNOWN | effects(
    harmless="""
        from_pretrained.revision from_pretrained.token from_pretrained.cache_dir from_pretrained.trust_remote_code
        from_pretrained.low_cpu_mem_usage from_pretrained.quantization_config from_pretrained.num_labels
        from_pretrained.id2label from_pretrained.label2id from_pretrained.use_safetensors
        from_pretrained.local_files_only from_pretrained.ignore_mismatched_sizes BitsAndBytesConfig.bnb_4bit_*
        BitsAndBytesConfig.llm_int8_threshold LoraConfig.lora_alpha LoraConfig.task_type LoraConfig.bias
        LoraConfig.use_rslora LoraConfig.init_lora_weights LoraConfig.inference_mode LoraConfig.fan_in_fan_out
        dataset_name dataset_config_name train_file validation_file tokenizer_name cache_dir overwrite_cache token
        trust_remote_code model_revision use_fast_tokenizer preprocessing_num_workers pad_to_max_length
    """,
    adds="from_pretrained.use_cache LoraConfig.modules_to_save LoraConfig.use_dora prepare_model_for_kbit_training",
    saves="from_pretrained.device_map LoraConfig.layers_to_transform",
)  # fmt: skip


def command(launch: Launch) -> str:
    return f"torchrun {torchrun_flags(launch)} {FILENAME}"


def write(draft: Draft) -> str:
    job, release, run = draft.job, draft.release(TRAINER), draft.launch.run
    keys = {"output_dir": "output", **hugging_face.write_batch(draft, release)}
    if job is None:
        notes = f"# For {draft.launch.layout.gpu_count} GPU(s), one process each.\n"
        if draft.packed:
            notes += "# The batch counts packed rows.\n"
        if run.validation_fraction:
            notes += f"# Hold out {run.validation_fraction!r} of the dataset for validation.\n"
        length = f"max_length = {draft.launch.sequence_length}\n" if draft.launch.sequence_length else ""
        arguments = script.call("TrainingArguments", keys)
        return f"from transformers import TrainingArguments\n\n{notes}{length}args = {arguments}\n"

    keys |= hugging_face.write_training(draft, job, release) | hugging_face.write_checkpointing(draft, release)
    keys |= hugging_face.write_liger(draft, job, release)
    data = "train_data = load_from_disk(data_path)"
    if run.validation_fraction:
        data = (
            "train_data, eval_data = load_from_disk(data_path).train_test_split(validation_fraction, seed=0).values()"
        )
    elif "eval_strategy" in keys:
        data += '\n    eval_data = load_from_disk("FILL_IN_EVALUATION_DATASET")'
    evaluation = ", eval_dataset=eval_data" if "eval_data" in data else ""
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


def read(source: Source, reading: Reading) -> None:
    hugging_face.read_trainer(source, reading)
    hugging_face.read_checkpointing(source, reading, default=False)
    hugging_face.read_liger(source, reading)
    reading.take(source, [*DATA_KEYS, Key("job.sequence_length", source.first(*LENGTH_KEYS), "count")])
    if "job.model" in reading.request:
        source.read.add(("from_pretrained", "pretrained_model_name_or_path"))  # it need not be a literal, then
    else:
        key = source.first("from_pretrained.pretrained_model_name_or_path", "model_name_or_path")
        reading.put("job.model", source.text(key), source, key)
    tasks = {model_class: task for task, (model_class, _) in script.TASKS.items()}
    reading.put("job.task", tasks.get(source.text("from_pretrained.class") or ""), source, "from_pretrained.class")
    dtype_keys = ("from_pretrained.dtype", "from_pretrained.torch_dtype", "dtype", "torch_dtype")
    hugging_face.read_dtype(source, reading, *dtype_keys, default=None)
    key = source.first("from_pretrained.attn_implementation", "attn_implementation")
    hugging_face.read_attention(source, reading, key)
    if "LoraConfig" in source.tree:
        _read_adapters(source, reading)
    reading.sort_leftovers(source, KNOWN)


def _read_adapters(source: Source, reading: Reading) -> None:
    reading.put("job.method", "lora", source, "LoraConfig")
    reading.take(source, [key._replace(name=f"LoraConfig.{key.name}") for key in script.LORA_KEYS])
    reading.take_targets(source, "LoraConfig.target_modules", source.names("LoraConfig.target_modules"))
    if source.peek("LoraConfig.modules_to_save") == ["classifier"]:
        source.raw("LoraConfig.modules_to_save")  # the estimate already trains a classifier's head
    double = source.flag("BitsAndBytesConfig.bnb_4bit_use_double_quant")
    for bits, quantization in (("load_in_8bit", "int8"), ("load_in_4bit", "nf4_double" if double else "nf4")):
        if source.flag(key := source.first(f"BitsAndBytesConfig.{bits}", f"from_pretrained.{bits}")):
            reading.put("job.method", "qlora", source, key)
            reading.put("job.quantization", quantization, source, key)
