"""Multimodal models, whose config.json wraps a text model's as `text_config`, beside a `vision_config`."""

from typing import Any, ClassVar, cast

from trainplan_service.core.models.keys import ConfigKeys, Key, count, custom, flag
from trainplan_service.core.models.towers import (
    ClipTower,
    Gemma4AudioTower,
    Gemma4Tower,
    IdeficsTower,
    Llama4Tower,
    MllamaTower,
    PixtralTower,
    Qwen2Tower,
    Qwen3Tower,
    Qwen25Tower,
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
    root: ClassVar[str] = "model.language_model"  # the name of its text model
    may_be_flat: ClassVar[bool] = False  # with the text model's keys at the top, and no text_config
    always_has_tower: ClassVar[bool] = False  # With no vision_config, it has the default one.

    tie_word_embeddings: bool = flag(False)

    def ties_head(self, text_model_ties: bool) -> bool:
        """The head belongs to the wrapper, so its own key decides."""
        return self.tie_word_embeddings

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        """Of what maps the tower's output into the text model."""
        raise NotImplementedError

    def audio_parameters(self, text_width: int) -> int:
        return 0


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


class Qwen3Vl(Qwen35):
    model_type = "qwen3_vl"
    text_type = "qwen3_vl_text"
    tower_type = "qwen3_vl_vision"
    towers: ClassVar[dict[str, type[VisionTower]]] = dict.fromkeys(
        ("qwen3_vl", "qwen3_vl_vision", "qwen3_vl_moe", "qwen3_vl_moe_vision"), Qwen3Tower
    )
    always_has_tower = True


class Qwen3VlMoe(Qwen3Vl):
    model_type = "qwen3_vl_moe"
    text_type = "qwen3_vl_moe_text"


class Qwen2Vl(Qwen35):
    model_type = "qwen2_vl"
    text_type = "qwen2_vl_text"
    tower_type = "qwen2_vl_vision"
    towers: ClassVar[dict[str, type[VisionTower]]] = dict.fromkeys(("qwen2_vl", "qwen2_vl_vision"), Qwen2Tower)
    may_be_flat = True
    always_has_tower = True

    def ties_head(self, text_model_ties: bool) -> bool:
        return self.tie_word_embeddings or text_model_ties


class Qwen25Vl(Qwen2Vl):
    model_type = "qwen2_5_vl"
    text_type = "qwen2_5_vl_text"
    tower_type = "qwen2_5_vl_vision"
    towers: ClassVar[dict[str, type[VisionTower]]] = dict.fromkeys(("qwen2_5_vl", "qwen2_5_vl_vision"), Qwen25Tower)


class Mllama(Wrapper):
    model_type = "mllama"
    text_type = "mllama_text_model"
    tower_type = "mllama_vision_model"
    towers: ClassVar[dict[str, type[VisionTower]]] = {tower_type: MllamaTower}
    always_has_tower = True

    def ties_head(self, text_model_ties: bool) -> bool:
        """The embedding has more rows than the head."""
        return False

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        return (tower_width + 1) * text_width


class Llama4(Wrapper):
    model_type = "llama4"
    text_type = "llama4_text"
    tower_type = "llama4_vision_model"
    towers: ClassVar[dict[str, type[VisionTower]]] = {tower_type: Llama4Tower}
    root = "language_model.model"
    always_has_tower = True

    def ties_head(self, text_model_ties: bool) -> bool:
        """The head is the text model's."""
        return text_model_ties

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        return tower_width * text_width


class Gemma4(Wrapper):
    model_type = "gemma4"
    text_type = "gemma4_text"
    tower_type = "gemma4_vision"
    towers: ClassVar[dict[str, type[VisionTower]]] = {tower_type: Gemma4Tower}

    tie_word_embeddings: bool = flag(True)
    audio_config: Gemma4AudioTower | None = custom(Gemma4AudioTower.from_config, None)

    def projector_parameters(self, tower_width: int, text_width: int) -> int:
        return tower_width * text_width

    def audio_parameters(self, text_width: int) -> int:
        """With its projector."""
        audio = self.audio_config
        return audio.parameters() + audio.output_proj_dims * text_width if audio else 0


_ALL = (
    *(Gemma3, Gemma4, PaliGemma, Llava, LlavaNext, Mistral3, Idefics3, SmolVlm, Mllama, Llama4),
    *(Qwen2Vl, Qwen25Vl, Qwen3Vl, Qwen3VlMoe, Qwen35, Qwen35Moe),
)
WRAPPERS: dict[str, type[Wrapper]] = {wrapper.model_type: wrapper for wrapper in _ALL}
