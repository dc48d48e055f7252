"""The Python that loads a model as a job describes it, for the formats that are scripts."""

from typing import Any

from trainplan_service.core.configs.reading.reading import ALL_LINEAR, Key, write_keys
from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.schema.job import Job
from trainplan_service.core.trainers.transformers import hugging_face

# Task -> transformers' class, and PEFT's task type.
TASKS = {
    "causal_lm": ("AutoModelForCausalLM", "CAUSAL_LM"),
    "sequence_classification": ("AutoModelForSequenceClassification", "SEQ_CLS"),
    "seq2seq_lm": ("AutoModelForSeq2SeqLM", "SEQ_2_SEQ_LM"),
    "image_classification": ("AutoModelForImageClassification", None),
}
# Optimizer -> its class, and the keywords that set it apart from the rows below it.
OPTIMIZER_CLASSES: dict[str, tuple[str, dict[str, Any]]] = {
    "adamw_fused": ("torch.optim.AdamW", {"fused": True}),
    "adamw_foreach": ("torch.optim.AdamW", {}),
    "adamw_8bit": ("bitsandbytes.optim.AdamW8bit", {}),
    "adamw_4bit": ("torchao.optim.AdamW4bit", {}),
    "paged_adamw_8bit": ("bitsandbytes.optim.PagedAdamW8bit", {}),
    "paged_adamw_32bit": ("bitsandbytes.optim.PagedAdamW", {}),
    "adafactor": ("torch.optim.Adafactor", {}),
    "sgd_momentum": ("torch.optim.SGD", {"momentum": 0.9}),
    "sgd": ("torch.optim.SGD", {}),
}
LORA_KEYS = (Key("job.lora_rank", "r", "count", 8), Key("job.lora_dropout", "lora_dropout", "number", 0.0))


def call(name: str, keys: dict[str, Any], indent: str = "") -> str:
    """A call with one keyword a line. repr keeps any text a literal."""
    lines = "".join([f"{indent}    {key}={value!r},\n" for key, value in keys.items()])
    return f"{name}(\n{lines}{indent})"


def imports(job: Job, *from_transformers: str) -> str:
    names = [TASKS[job.task or "causal_lm"][0], *from_transformers, *["BitsAndBytesConfig"] * (job.method == "qlora")]
    peft = "" if job.method == "full" else "from peft import LoraConfig, get_peft_model\n"
    return f"{peft}from transformers import {', '.join(sorted(names))}\n"


def data_constants(draft: Draft, job: Job) -> str:
    """What the data must look like for the estimate to hold."""
    if job.task == "image_classification":
        lines = f"image_size = {job.image_size}  # pixels a side\n"
    else:
        lines = f"max_length = {job.sequence_length}  # tokens in the longest row\n"
    if draft.packed:
        lines += "packing = True  # pack the examples into rows of max_length tokens\n"
    if fraction := draft.launch.run.validation_fraction:
        lines += f"validation_fraction = {fraction!r}\n"
    return lines + f'data_path = "{FILL_IN}_DATASET"  # made by save_to_disk: rows of one length, with labels\n'


def load_model(draft: Draft, job: Job, release: tuple[int, int]) -> str:
    draft.allow("job.stage", "sft")
    draft.allow("job.quantize_experts", False)
    model_class, task_type = TASKS[job.task or "causal_lm"]
    dtype = hugging_face.load_dtype(job)
    keys = {
        "pretrained_model_name_or_path": draft.model_name,
        "dtype" if release >= hugging_face.DTYPE else "torch_dtype": dtype,
        "attn_implementation": hugging_face.name_of(job.attention, hugging_face.ATTENTION),
    }
    lines = []
    loader = call(f"{model_class}.from_pretrained", keys, "    ")
    if job.method == "qlora":
        bits: dict[str, Any] = {"load_in_8bit": True}
        if job.quantization != "int8":
            bits = {
                "load_in_4bit": True,
                "bnb_4bit_quant_type": "nf4",
                "bnb_4bit_use_double_quant": job.quantization == "nf4_double",
                "bnb_4bit_compute_dtype": {"fp16_mixed": "float16", "fp32": "float32"}.get(
                    str(job.precision), "bfloat16"
                ),
                "bnb_4bit_quant_storage": dtype,  # sharding needs one dtype throughout
            }
        lines.append(f"quantization = {call('BitsAndBytesConfig', bits, '    ')}")
        loader = loader.removesuffix(")") + "    quantization_config=quantization,\n    )"
    lines.append(f"model = {loader}")
    if job.task != "image_classification":
        lines.append("model.config.use_cache = False")
    if job.method == "full":
        lines.append("return model")
    else:
        lora = write_keys(draft, LORA_KEYS) | {"lora_alpha": 2 * (job.lora_rank or 0), "target_modules": targets(job)}
        lora |= {"task_type": task_type} if task_type else {"modules_to_save": ["classifier"]}
        lines += [f"adapters = {call('LoraConfig', lora, '    ')}", "return get_peft_model(model, adapters)"]
    return "def load_model():\n" + "".join(f"    {line}\n" for line in lines)


def targets(job: Job) -> str | list[str]:
    """LoRA's targets as PEFT takes them."""
    return ALL_LINEAR[0] if ALL_LINEAR[0] in job.lora_targets else list(job.lora_targets)
