"""Multimodal models, whose config.json wraps a text model's as `text_config`, beside a `vision_config`."""

from typing import Any, ClassVar, cast

from trainplan_service.core.models.keys import ConfigKeys, Key, count, flag
from trainplan_service.core.models.towers import (
    ClipTower,
    IdeficsTower,
    PixtralTower,
    Qwen35Tower,
    SiglipTower,
    VisionTower,
)

CLIP = "clip_vision_model"
PIXTRAL = "pixtral"
SIGLIP = "siglip_vision_model"
USUAL_TOWERS: dict[str, type[VisionTower]] = {CLIP: ClipTower, PIXTRAL: PixtralTower, SIGLIP: SiglipTower}


class Wrapper(ConfigKeys):
    """The keys at the top of such a config."""

    model_type: ClassVar[str]
    text_type: ClassVar[str]  # of a text_config that names none
    tower_type: ClassVar[str]  # of a vision_config that names none
    towers: ClassVar[dict[str, type[VisionTower]]] = USUAL_TOWERS

    tie_word_embeddings: bool = flag(False)

    def ties_head(self, text_model_ties: bool) -> bool:
        """The head belongs to the wrapper, so its own key decides."""
        return self.tie_word_embeddings

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """Of what maps the tower's output into the text model."""
        raise NotImplementedError


class Gemma3(Wrapper):
    model_type = "gemma3"
    text_type = "gemma3_text"
    tower_type = SIGLIP

    tie_word_embeddings: bool = flag(True)

    def ties_head(self, text_model_ties: bool) -> bool:
        """transformers 4 goes by the text model's key, so either can untie it."""
        return self.tie_word_embeddings and text_model_ties

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """An RMS norm and a matrix."""
        return tower_width + tower_width * text_width


class PaliGemma(Gemma3):
    model_type = "paligemma"
    text_type = "gemma"

    projection_dim: int = count(2048)

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        return (tower_width + 1) * self.projection_dim


def _count_feature_layers(value: Any, path: str) -> int:
    """vision_feature_layer is one layer's index, or a list of those whose outputs are joined."""
    return len(value) if isinstance(value, list) else 1


class Llava(Wrapper):
    model_type = "llava"
    text_type = "llama"
    tower_type = CLIP

    multimodal_projector_bias: bool = flag(True)
    feature_layers: int = cast(int, Key(_count_feature_layers, default=1, spelling="vision_feature_layer"))

    def ties_head(self, text_model_ties: bool) -> bool:
        return self.tie_word_embeddings or text_model_ties

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """An MLP of two layers."""
        biases = 2 * text_width if self.multimodal_projector_bias else 0
        return self.feature_layers * tower_width * text_width + text_width * text_width + biases


class LlavaNext(Llava):
    model_type = "llava_next"

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """With the vector that ends each row of patches."""
        return super().projector_parameters(tower_width, text_width) + text_width


class Mistral3(Llava):
    """Its head is untied unless a key says otherwise, as `from_pretrained` loads the published weights."""

    model_type = "mistral3"
    text_type = "mistral"
    tower_type = PIXTRAL

    multimodal_projector_bias: bool = flag(False)
    spatial_merge_size: int = count(2)

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """An RMS norm and a matrix that merges patches come before the MLP."""
        merger = tower_width + self.spatial_merge_size**2 * tower_width * tower_width
        return merger + super().projector_parameters(tower_width, text_width)


class Idefics3(Wrapper):
    model_type = "idefics3"
    text_type = "llama"
    tower_type = "idefics3_vision"
    towers: ClassVar[dict[str, type[VisionTower]]] = dict.fromkeys(
        ("idefics3", "idefics3_vision", "smolvlm", "smolvlm_vision"), IdeficsTower
    )

    scale_factor: int = count(2)

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """One matrix over a square of patches."""
        return self.scale_factor**2 * tower_width * text_width


class SmolVlm(Idefics3):
    model_type = "smolvlm"


class Qwen35(Wrapper):
    model_type = "qwen3_5"
    text_type = "qwen3_5_text"
    tower_type = "qwen3_5_vision"
    towers: ClassVar[dict[str, type[VisionTower]]] = dict.fromkeys(("qwen3_5", "qwen3_5_vision"), Qwen35Tower)

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """The tower has its own."""
        return 0


class Qwen35Moe(Qwen35):
    model_type = "qwen3_5_moe"
    text_type = "qwen3_5_moe_text"
    tower_type = "qwen3_5_moe_vision"
    towers: ClassVar[dict[str, type[VisionTower]]] = dict.fromkeys(("qwen3_5_moe", "qwen3_5_moe_vision"), Qwen35Tower)


_ALL = (Gemma3, PaliGemma, Llava, LlavaNext, Mistral3, Idefics3, SmolVlm, Qwen35, Qwen35Moe)
WRAPPERS: dict[str, type[Wrapper]] = {wrapper.model_type: wrapper for wrapper in _ALL}
