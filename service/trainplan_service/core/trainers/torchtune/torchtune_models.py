"""The `model` block of torchtune, which names a builder such as torchtune.models.llama3_1.qlora_llama3_1_8b."""

import re
from typing import Any, NamedTuple

from trainplan_service.core.configs.reading.reading import ALL_LINEAR, Key, Reading, write_keys
from trainplan_service.core.configs.reading.source import Source
from trainplan_service.core.configs.writing.draft import Draft
from trainplan_service.core.schema.job import Job


class Family(NamedTuple):
    hub_name: str  # with {} for the size
    sizes: str  # as the builders spell them
    tokenizer: str
    model_type: str  # the checkpointer's


FAMILIES = {
    "llama2": Family("Llama-2-{}-hf", "7b 13b 70b", "llama2.llama2_tokenizer", "LLAMA2"),
    "llama3": Family("Meta-Llama-3-{}", "8b 70b", "llama3.llama3_tokenizer", "LLAMA3"),
    "llama3_1": Family("Llama-3.1-{}", "8b 70b 405b", "llama3.llama3_tokenizer", "LLAMA3"),
    "llama3_2": Family("Llama-3.2-{}", "1b 3b", "llama3.llama3_tokenizer", "LLAMA3_2"),
    "llama3_3": Family("Llama-3.3-{}-Instruct", "70b", "llama3.llama3_tokenizer", "LLAMA3"),
    "mistral": Family("Mistral-{}-v0.1", "7b", "mistral.mistral_tokenizer", "MISTRAL"),
    "gemma": Family("gemma-{}", "2b 7b", "gemma.gemma_tokenizer", "GEMMA"),
    "gemma2": Family("gemma-2-{}", "2b 9b 27b", "gemma.gemma_tokenizer", "GEMMA2"),
    "phi3": Family("Phi-3-{}-4k-instruct", "mini", "phi3.phi3_mini_tokenizer", "PHI3_MINI"),
    "phi4": Family("phi-4", "14b", "phi4.phi4_tokenizer", "PHI4"),
    "qwen2": Family("Qwen2-{}", "0_5b 1_5b 7b", "qwen2.qwen2_tokenizer", "QWEN2"),
    "qwen2_5": Family(
        "Qwen2.5-{}", "0_5b 1_5b_base 3b 7b_base 14b_base 32b_base 72b_base", "qwen2_5.qwen2_5_tokenizer", "QWEN2"
    ),
    "qwen3": Family(
        "Qwen3-{}",
        "0_6b_instruct 1_7b_instruct 4b_instruct 8b_instruct 14b_instruct 32b",
        "qwen3.qwen3_tokenizer",
        "QWEN3",
    ),
}
LORA_KEYS = (Key("job.lora_rank", "lora_rank", "count", 8), Key("job.lora_dropout", "lora_dropout", "number", 0.0))
ATTENTION_MODULES = {"q_proj": "q_proj", "k_proj": "k_proj", "v_proj": "v_proj", "output_proj": "o_proj"}
MLP_MODULES = ("gate_proj", "up_proj", "down_proj")
UNRELEASED = ("qwen3",)  # only on the main branch
# The tokenizers' files, where they are not one tokenizer.model.
TOKENIZER_FILES = {
    "llama3.llama3_tokenizer": {"path": "original/tokenizer.model"},
    "phi4.phi4_tokenizer": {"vocab_path": "vocab.json", "merges_path": "merges.txt"},
    **{
        f"{family}.{family}_tokenizer": {"path": "vocab.json", "merges_file": "merges.txt"}
        for family in ("qwen2", "qwen2_5", "qwen3")
    },
}


def hub_name(component: str) -> str:
    """The model that a builder makes, or the builder's own name if it is not known."""
    builder = re.sub(r"^q?lora_", "", component.rpartition(".")[2])
    if experts := re.fullmatch(r"qwen3_moe_(\d+b)_(a\d+b)(?:_base|_instruct)?", builder):
        return f"Qwen3-{experts[1]}-{experts[2]}"
    for family in sorted(FAMILIES, key=len, reverse=True):
        size = re.fullmatch(rf"{family}_(\d{{1,3}}(?:_\d)?b|mini)(?:_base|_instruct)?", builder)
        if size and any(each.startswith(size[1]) for each in FAMILIES[family].sizes.split()):
            return FAMILIES[family].hub_name.format(size[1].replace("_", "."))
    return component


def builder_for(hub_id: str) -> tuple[str, str] | None:
    """The family and the builder of a Hub model."""
    wanted = _plain(hub_id)
    for name, family in FAMILIES.items():
        for size in family.sizes.split():
            if _plain(hub_name(f"{name}_{size}")) == wanted:
                kind = re.search(r"-(base|instruct)$", hub_id.lower())
                return name, f"{name}_{re.sub('base|instruct', kind[1], size) if kind else size}"
    return None


def _plain(name: str) -> str:
    return re.sub(r"^meta-|-(instruct|it|chat|base|hf)\b", "", name.rpartition("/")[2].lower())


def write_model(draft: Draft, job: Job, family: str, builder: str) -> dict[str, Any]:
    draft.allow("job.task", "causal_lm")
    model: dict[str, Any] = {"_component_": f"torchtune.models.{family}.{'lora_' * (job.method != 'full')}{builder}"}
    if job.method != "full":
        draft.refuse_parallelism("tensor_parallel_size")
        everything = {*ATTENTION_MODULES.values(), *MLP_MODULES}
        targets = everything if ALL_LINEAR[0] in job.lora_targets else set(job.lora_targets)
        if targets - everything or len(targets.intersection(MLP_MODULES)) not in (0, len(MLP_MODULES)):
            raise draft.cannot("job.lora_targets", "it adapts attention's projections, and the whole MLP or none of it")
        model["lora_attn_modules"] = [theirs for theirs, ours in ATTENTION_MODULES.items() if ours in targets]
        model["apply_lora_to_mlp"] = MLP_MODULES[0] in targets
        model |= write_keys(draft, LORA_KEYS) | {"lora_alpha": 2 * (job.lora_rank or 0)}
        model["quantize_base"] = job.method == "qlora"
        draft.allow("job.quantization", "nf4_double", "nf4")
        if job.quantization == "nf4":
            draft.substitute("job.quantization", "nf4_double")
    return model


def read_model(source: Source, reading: Reading) -> None:
    key = "model._component_"
    component = source.text(key) or ""
    reading.put("job.model", hub_name(component) or None, source, key)
    builder = component.rpartition(".")[2]
    quantized = builder.startswith("qlora_") or source.flag("model.quantize_base")
    reading.put("job.method", "qlora" if quantized else "lora" if builder.startswith("lora_") else "full", source, key)
    if reading.of_file("job.method") == "full":
        return
    reading.take(source, [each._replace(name=f"model.{each.name}") for each in LORA_KEYS])
    names = source.names(key := "model.lora_attn_modules")
    if unknown := [name for name in names if name not in ATTENTION_MODULES]:
        raise source.invalid(key, unknown[0], f"among {', '.join(ATTENTION_MODULES)}")
    targets = [ATTENTION_MODULES[name] for name in names]
    if source.flag("model.apply_lora_to_mlp"):
        targets += MLP_MODULES
    if source.flag("model.apply_lora_to_output"):
        targets.append("lm_head")
    if hub_name(component) == component and set(targets) == {*ATTENTION_MODULES.values(), *MLP_MODULES}:
        targets = [*ALL_LINEAR]  # the user's own builder, whose modules may have other names in transformers
    elif "phi" in builder:  # transformers' Phi fuses these
        fused = dict.fromkeys(("q_proj", "k_proj", "v_proj"), "qkv_proj") | dict.fromkeys(
            MLP_MODULES[:2], "gate_up_proj"
        )
        targets = list(dict.fromkeys(fused.get(name, name) for name in targets))
    reading.take_targets(source, key, targets)
