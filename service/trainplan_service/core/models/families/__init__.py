"""The families, by the `model_type` of their config.json. docs/architecture.md shows how to add one."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

from trainplan_service.core.models.families import bert, deepseek, gemma, gpt, gpt_oss, llama, qwen, qwen3_5, t5, vision
from trainplan_service.core.models.family import Family

_ALL: tuple[type[Family], ...] = (
    llama.Llama,
    llama.Granite,
    llama.SmolLm3,
    llama.Mistral,
    llama.Mixtral,
    llama.Phi3,
    llama.Olmo,
    llama.Olmo2,
    qwen.Qwen2,
    qwen.Qwen3,
    qwen.Qwen3Moe,
    qwen3_5.Qwen35,
    gemma.Gemma,
    gemma.Gemma2,
    gemma.Gemma3,
    gpt_oss.GptOss,
    deepseek.DeepSeekV2,
    deepseek.DeepSeekV3,
    gpt.Gpt2,
    gpt.GptNeoX,
    gpt.Phi,
    bert.Bert,
    bert.Roberta,
    bert.XlmRoberta,
    bert.DistilBert,
    bert.ModernBert,
    t5.T5,
    vision.Vit,
    vision.ResNet,
)
_GROUPED = {family.model_type: family for family in _ALL}
_GROUPS = {"__init__", "deepseek", "gpt", "qwen", "qwen3_5", "vision"}


class _Families(Mapping[str, type[Family]]):
    """Each module here is named for a `model_type`, and holds its `FAMILY`. It is imported when it is first needed."""

    def __init__(self) -> None:
        self._modules = sorted({file.stem for file in Path(__file__).parent.glob("*.py")} - _GROUPS | set(_GROUPED))

    def __getitem__(self, model_type: str) -> type[Family]:
        if model_type in _GROUPED:
            return _GROUPED[model_type]
        if model_type not in self._modules:
            raise KeyError(model_type)
        family: type[Family] = import_module(f"{__name__}.{model_type}").FAMILY
        return family

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


FAMILIES = _Families()
