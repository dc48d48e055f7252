"""torchtune's builders, such as torchtune.models.llama3_1.qlora_llama3_1_8b, and the Hub models that they make."""

import re
from typing import NamedTuple


class Family(NamedTuple):
    hub_name: str  # with {} for the size
    sizes: str  # as the builders spell them
    tokenizer: str
    model_type: str  # the checkpointer's


FAMILIES = {
    "llama2": Family(
        hub_name="Llama-2-{}-hf", sizes="7b 13b 70b", tokenizer="llama2.llama2_tokenizer", model_type="LLAMA2"
    ),
    "llama3": Family(
        hub_name="Meta-Llama-3-{}", sizes="8b 70b", tokenizer="llama3.llama3_tokenizer", model_type="LLAMA3"
    ),
    "llama3_1": Family(
        hub_name="Llama-3.1-{}", sizes="8b 70b 405b", tokenizer="llama3.llama3_tokenizer", model_type="LLAMA3"
    ),
    "llama3_2": Family(
        hub_name="Llama-3.2-{}", sizes="1b 3b", tokenizer="llama3.llama3_tokenizer", model_type="LLAMA3_2"
    ),
    "llama3_3": Family(
        hub_name="Llama-3.3-{}-Instruct", sizes="70b", tokenizer="llama3.llama3_tokenizer", model_type="LLAMA3"
    ),
    "mistral": Family(
        hub_name="Mistral-{}-v0.1", sizes="7b", tokenizer="mistral.mistral_tokenizer", model_type="MISTRAL"
    ),
    "gemma": Family(hub_name="gemma-{}", sizes="2b 7b", tokenizer="gemma.gemma_tokenizer", model_type="GEMMA"),
    "gemma2": Family(hub_name="gemma-2-{}", sizes="2b 9b 27b", tokenizer="gemma.gemma_tokenizer", model_type="GEMMA2"),
    "phi3": Family(
        hub_name="Phi-3-{}-4k-instruct", sizes="mini", tokenizer="phi3.phi3_mini_tokenizer", model_type="PHI3_MINI"
    ),
    "phi4": Family(hub_name="phi-4", sizes="14b", tokenizer="phi4.phi4_tokenizer", model_type="PHI4"),
    "qwen2": Family(hub_name="Qwen2-{}", sizes="0_5b 1_5b 7b", tokenizer="qwen2.qwen2_tokenizer", model_type="QWEN2"),
    "qwen2_5": Family(
        hub_name="Qwen2.5-{}",
        sizes="0_5b 1_5b_base 3b 7b_base 14b_base 32b_base 72b_base",
        tokenizer="qwen2_5.qwen2_5_tokenizer",
        model_type="QWEN2",
    ),
    "qwen3": Family(
        hub_name="Qwen3-{}",
        sizes="0_6b_instruct 1_7b_instruct 4b_instruct 8b_instruct 14b_instruct 32b",
        tokenizer="qwen3.qwen3_tokenizer",
        model_type="QWEN3",
    ),
}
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
