"""The Python that loads a model as a job describes it, for the formats that are scripts."""

from typing import Any

from trainplan_service.core.batch.releases import Release, at_release
from trainplan_service.core.configs.keys import ALL_LINEAR, name_of
from trainplan_service.core.configs.writing.draft import FILL_IN, Draft
from trainplan_service.core.schema.job import Job
from trainplan_service.core.trainers.transformers import write_arguments
from trainplan_service.core.trainers.transformers.keys import ATTENTION, LORA_KEYS, TASKS

INDENT = "    "
COMPUTE_DTYPES = {"fp16": "float16", "fp16_mixed": "float16", "fp32": "float32"}


def call(name: str, keys: dict[str, Any], indent: str = "", code: dict[str, str] | None = None) -> str:
    """A call with one keyword a line. The values of `keys` become literals, so a user's text stays text."""
    arguments = {key: repr(value) for key, value in keys.items()} | (code or {})
    lines = "".join([f"{indent}    {key}={text},\n" for key, text in arguments.items()])
    return f"{name}(\n{lines}{indent})"


def imports(job: Job, *from_transformers: str) -> str:
    names = [TASKS[job.task or "causal_lm"].model_class, *from_transformers]
    if job.method == "qlora":
        names.append("BitsAndBytesConfig")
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


def load_model(draft: Draft, job: Job, release: Release) -> str:
    draft.check_stage()
    draft.refuse_unless("job.quantize_experts", False)
    keys = {
        "pretrained_model_name_or_path": draft.model_name,
        at_release(write_arguments.DTYPE_KEY, release): write_arguments.load_dtype(draft, job),
        "attn_implementation": name_of(job.attention, ATTENTION),
    }
    lines, code = [], {}
    if job.method == "qlora":
        lines.append(f"quantization = {call('BitsAndBytesConfig', _quantization_keys(draft, job), INDENT)}")
        code["quantization_config"] = "quantization"
    model_class = TASKS[job.task or "causal_lm"].model_class
    lines.append(f"model = {call(f'{model_class}.from_pretrained', keys, INDENT, code)}")
    if job.task != "image_classification":
        lines.append("model.config.use_cache = False")
    if job.method == "full":
        lines.append("return model")
    else:
        lines.append(f"adapters = {call('LoraConfig', _adapter_keys(draft, job), INDENT)}")
        lines.append("return get_peft_model(model, adapters)")
    return "def load_model():\n" + "".join(f"{INDENT}{line}\n" for line in lines)


def _quantization_keys(draft: Draft, job: Job) -> dict[str, Any]:
    if job.quantization == "int8":
        return {"load_in_8bit": True}
    return {
        "load_in_4bit": True,
        "bnb_4bit_quant_type": "nf4",
        "bnb_4bit_use_double_quant": job.quantization == "nf4_double",
        "bnb_4bit_compute_dtype": COMPUTE_DTYPES.get(str(job.precision), "bfloat16"),
        "bnb_4bit_quant_storage": write_arguments.load_dtype(draft, job),  # Sharding needs one dtype throughout.
    }


def _adapter_keys(draft: Draft, job: Job) -> dict[str, Any]:
    keys = draft.write_keys(LORA_KEYS) | {"lora_alpha": lora_alpha(job), "target_modules": targets(job)}
    if task_type := TASKS[job.task or "causal_lm"].peft_task_type:
        return keys | {"task_type": task_type}
    return keys | {"modules_to_save": ["classifier"]}


def lora_alpha(job: Job) -> int:
    """Twice the rank is a common choice. It has no effect on memory."""
    return 2 * (job.lora_rank or 0)


def targets(job: Job) -> str | list[str]:
    """LoRA's targets as PEFT takes them."""
    return ALL_LINEAR if ALL_LINEAR in job.lora_targets else list(job.lora_targets)
