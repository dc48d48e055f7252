"""Read TrainingArguments from Python, YAML or JSON."""

from typing import Any

from trainplan_service.core.configs.keys import Key
from trainplan_service.core.configs.reading.evidence import Evidence
from trainplan_service.core.configs.reading.reading import Reading, effects, setting
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.launchers.fsdp import read as read_fsdp
from trainplan_service.core.trainers.transformers import keys as transformers_keys
from trainplan_service.core.trainers.transformers import read_arguments, releases
from trainplan_service.core.trainers.transformers.read_arguments import SCRIPT_KEYS
from trainplan_service.core.trainers.transformers.read_script import read_script

OWN_KEYS = {
    "per_device_train_batch_size", "num_train_epochs", "optim", "lr_scheduler_type", "per_device_eval_batch_size",
}  # fmt: skip
# A script's constants, and the keys that the usual example scripts add to TrainingArguments.
DATA_KEYS = (
    Key("job.image_size", "image_size", "count"),
    Key("run.packing", "packing", "flag"),
    Key("run.validation_fraction", "validation_fraction", "number"),
)
EXAMPLE_SCRIPT_KEYS = {"block_size", "train_file", "dataset_config_name"}  # of run_clm.py and its like
LENGTH_KEYS = ("max_length", "max_seq_length", "block_size", "model_max_length")
# `parse.py` files the keywords of a script's other calls under the calls' names.
OTHER_KEYS = read_arguments.OTHER_KEYS | read_fsdp.OTHER_KEYS | effects(
    harmless="""
        from_pretrained.revision from_pretrained.token from_pretrained.cache_dir from_pretrained.trust_remote_code
        from_pretrained.low_cpu_mem_usage from_pretrained.num_labels
        from_pretrained.id2label from_pretrained.label2id from_pretrained.use_safetensors
        from_pretrained.local_files_only from_pretrained.ignore_mismatched_sizes BitsAndBytesConfig.bnb_4bit_*
        BitsAndBytesConfig.llm_int8_threshold LoraConfig.lora_alpha LoraConfig.task_type LoraConfig.bias
        LoraConfig.use_rslora LoraConfig.init_lora_weights LoraConfig.inference_mode LoraConfig.fan_in_fan_out
        dataset_name dataset_config_name train_file validation_file tokenizer_name cache_dir overwrite_cache token
        trust_remote_code model_revision use_fast_tokenizer preprocessing_num_workers
        Trainer.model Trainer.model_init Trainer.args Trainer.train_dataset Trainer.eval_dataset Trainer.data_collator
        Trainer.tokenizer Trainer.processing_class Trainer.callbacks Trainer.formatting_func Trainer.dataset_text_field
        Trainer.dataset_num_proc Trainer.peft_config
    """,
    adds="LoraConfig.modules_to_save LoraConfig.use_dora Trainer.compute_loss_func",
    saves="LoraConfig.layers_to_transform",
)  # fmt: skip


def recognize(tree: dict[str, Any]) -> Evidence:
    if EXAMPLE_SCRIPT_KEYS & tree.keys():
        return Evidence.EXAMPLE_SCRIPT_KEYS
    if "model_name_or_path" in tree or (OWN_KEYS | SCRIPT_KEYS) & tree.keys():
        return Evidence.POSSIBLE
    return Evidence.NONE


def read(source: Source, reading: Reading) -> None:
    read_arguments.read_trainer(source, reading)
    read_arguments.read_checkpointing(source, reading, default=False)
    read_arguments.read_liger(source, reading)
    reading.read_keys(source, [*DATA_KEYS, Key("job.sequence_length", source.first(*LENGTH_KEYS), "count")])
    if "job.model" in reading.request:
        source.read.add(("from_pretrained", "pretrained_model_name_or_path"))  # It need not be a literal, then.
    else:
        key = source.first("from_pretrained.pretrained_model_name_or_path", "model_name_or_path")
        reading.set_field("job.model", source.text(key), source, key)
    tasks = {names.model_class: task for task, names in transformers_keys.TASKS.items()}
    reading.set_field(
        "job.task", tasks.get(source.text("from_pretrained.class") or ""), source, "from_pretrained.class"
    )
    dtype_keys = ("from_pretrained.dtype", "from_pretrained.torch_dtype", "dtype", "torch_dtype")
    read_arguments.read_dtype(source, reading, *dtype_keys, default=None)
    key = source.first("from_pretrained.attn_implementation", "attn_implementation")
    read_arguments.read_attention(source, reading, key)
    if "LoraConfig" in source.tree:
        _read_adapters(source, reading)
    is_older = reading.options.transformers_release.value < releases.VERSION_5
    if is_older and not reading.weights and reading.value("job.method") == "lora":
        reading.weights = setting("fp32", source, dtype_keys[0])
    reading.options.streams_dataset = setting(source.flag("streaming"), source, "streaming")
    reading.options.pads_single_rows = setting(source.flag("pad_to_max_length"), source, "pad_to_max_length")
    reading.habits = read_script(source, reading)
    reading.classify_unread_keys(source, OTHER_KEYS)


def _read_adapters(source: Source, reading: Reading) -> None:
    reading.set_field("job.method", "lora", source, "LoraConfig")
    reading.read_keys(source, [key.under("LoraConfig") for key in transformers_keys.LORA_KEYS])
    reading.read_lora_targets(source, "LoraConfig.target_modules", source.names("LoraConfig.target_modules"))
    if source.peek("LoraConfig.modules_to_save") == ["classifier"]:
        source.raw("LoraConfig.modules_to_save")  # The estimate already trains a classifier's head.
    double = source.flag("BitsAndBytesConfig.bnb_4bit_use_double_quant")
    for bits, quantization in (("load_in_8bit", "int8"), ("load_in_4bit", "nf4_double" if double else "nf4")):
        if source.flag(key := source.first(f"BitsAndBytesConfig.{bits}", f"from_pretrained.{bits}")):
            reading.set_field("job.method", "qlora", source, key)
            reading.set_field("job.quantization", quantization, source, key)
            read_arguments.read_quantized_storage(source, reading, "BitsAndBytesConfig.bnb_4bit_quant_storage")
