"""The families, by the `model_type` of their config.json. docs/architecture.md shows how to add one."""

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
FAMILIES = {family.model_type: family for family in _ALL}
