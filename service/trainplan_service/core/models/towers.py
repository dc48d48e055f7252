"""The towers of multimodal models. A tower counts as frozen weights, and no image goes through it."""

from typing import Any

from trainplan_service.core.errors import RefusalError
from trainplan_service.core.models.keys import (
    LARGEST_IMAGE,
    ConfigKeys,
    count,
    custom,
    factor,
    flag,
    layer_count,
    list_of,
    size,
    whole_number,
)


class VisionTower(ConfigKeys):
    """The keys of a vision_config."""

    hidden_size: int

    @property
    def output_width(self) -> int:
        return self.hidden_size

    def parameters(self) -> int:
        raise NotImplementedError


def _encoder_layer(width: int, mlp_width: int) -> int:
    """The parameters of a ViT layer."""
    attention = 4 * (width * width + width)
    mlp = 2 * width * mlp_width + mlp_width + width
    two_layer_norms = 4 * width
    return attention + mlp + two_layer_norms


class PlainTower(VisionTower):
    """The keys that most towers have."""

    hidden_size: int = size(768)
    intermediate_size: int = size(3072)
    num_hidden_layers: int = layer_count(12)
    num_channels: int = count(3)
    image_size: int = count(224, most=LARGEST_IMAGE)
    patch_size: int = count(16)

    @property
    def patches(self) -> int:
        return (self.image_size // self.patch_size) ** 2

    @property
    def patch_matrix(self) -> int:
        return self.num_channels * self.patch_size**2 * self.hidden_size


class SiglipTower(PlainTower):
    vision_use_head: bool = flag(True)

    def parameters(self) -> int:
        width = self.hidden_size
        layer = _encoder_layer(width, self.intermediate_size)
        embeddings = self.patch_matrix + width + self.patches * width
        last_layer_norm = 2 * width
        # The pooling head is a layer with a learned query in place of one of its layer norms.
        head = layer - 2 * width + width if self.vision_use_head else 0
        return embeddings + self.num_hidden_layers * layer + last_layer_norm + head


class IdeficsTower(SiglipTower):
    vision_use_head = False

    hidden_size: int = size(1152)
    patch_size: int = count(32)


class ClipTower(PlainTower):
    patch_size: int = count(32)

    def parameters(self) -> int:
        width = self.hidden_size
        class_token = width
        embeddings = self.patch_matrix + class_token + (self.patches + 1) * width
        two_layer_norms = 4 * width
        return embeddings + self.num_hidden_layers * _encoder_layer(width, self.intermediate_size) + two_layer_norms


class PixtralTower(PlainTower):
    """Llama's layers, with rotary positions."""

    hidden_size: int = size(1024)
    intermediate_size: int = size(4096)
    num_hidden_layers: int = layer_count(24)

    def parameters(self) -> int:
        width = self.hidden_size
        layer = 4 * width * width + _gated_mlp(width, self.intermediate_size) + 2 * width
        first_norm = width
        return self.patch_matrix + first_norm + self.num_hidden_layers * layer


def _gated_mlp(width: int, mlp_width: int) -> int:
    return 3 * width * mlp_width


class QwenTower(VisionTower):
    """It ends in a merger: a norm, and an MLP with biases over the patches that make one token."""

    depth: int = layer_count(32)
    in_channels: int = count(3)
    patch_size: int = count(14)
    temporal_patch_size: int = count(2)
    spatial_merge_size: int = count(2)

    def patch_matrix(self, width: int) -> int:
        return self.in_channels * self.temporal_patch_size * self.patch_size**2 * width

    def merger_mlp(self, width: int, text_width: int) -> int:
        merged_width = self.spatial_merge_size**2 * width
        return (merged_width + 1) * merged_width + (merged_width + 1) * text_width


class Qwen2Tower(QwenTower):
    embed_dim: int = size(1280)
    hidden_size: int = size(3584)  # of its output
    mlp_ratio: float = factor(4)

    def parameters(self) -> int:
        width = self.embed_dim
        layers = self.depth * _encoder_layer(width, int(width * self.mlp_ratio))
        return self.patch_matrix(width) + layers + 2 * width + self.merger_mlp(width, self.hidden_size)


class Qwen25Tower(QwenTower):
    """RMS norms, and a gated MLP with biases."""

    hidden_size: int = size(3584)
    intermediate_size: int = size(3420)
    out_hidden_size: int = count(3584)

    def parameters(self) -> int:
        width, mlp_width = self.hidden_size, self.intermediate_size
        mlp = _gated_mlp(width, mlp_width) + 2 * mlp_width + width
        layer = 4 * (width * width + width) + mlp + 2 * width
        return self.patch_matrix(width) + self.depth * layer + width + self.merger_mlp(width, self.out_hidden_size)


class Qwen35Tower(QwenTower):
    depth: int = layer_count(27)
    hidden_size: int = size(1152)
    intermediate_size: int = size(4304)
    patch_size: int = count(16)
    num_position_embeddings: int = count(2304)
    out_hidden_size: int = count(3584)

    def parameters(self) -> int:
        width = self.hidden_size
        embeddings = self.patch_matrix(width) + width + self.num_position_embeddings * width
        layers = self.depth * _encoder_layer(width, self.intermediate_size)
        return embeddings + layers + 2 * width + self.merger_mlp(width, self.out_hidden_size)


class Qwen3Tower(Qwen35Tower):
    """Some layers have a merger of their own, whose layer norm comes after the patches are joined."""

    deepstack_visual_indexes: tuple[int, ...] = list_of(whole_number(least=0), default=(8, 16, 24))

    def parameters(self) -> int:
        layer_norm = 2 * self.spatial_merge_size**2 * self.hidden_size
        merger = layer_norm + self.merger_mlp(self.hidden_size, self.out_hidden_size)
        return super().parameters() + len(self.deepstack_visual_indexes) * merger


def _count_ratios(value: Any, path: str) -> int:
    if not isinstance(value, list):
        raise RefusalError("INVALID_VALUE", path, "must be a list")
    return len(value)


class MllamaTower(PlainTower):
    """Layers over each tile and then over all of them, with tables of positions for each way to lay out the tiles."""

    hidden_size: int = size(1280)
    intermediate_size: int = size(5120)
    num_hidden_layers: int = layer_count(32)
    num_global_layers: int = layer_count(8)
    image_size: int = count(448, most=LARGEST_IMAGE)
    patch_size: int = count(14)
    max_num_tiles: int = count(4)
    aspect_ratios: int = custom(_count_ratios, 8, spelling="supported_aspect_ratios")
    vision_output_dim: int = count(7680)

    @property
    def output_width(self) -> int:
        return self.vision_output_dim

    def parameters(self) -> int:
        width, positions = self.hidden_size, self.patches + 1
        for_each_tile = (self.aspect_ratios + 1) * self.max_num_tiles * width
        three_gates, class_token, two_layer_norms = 3, width, 4 * width
        tables = positions * width + positions * for_each_tile + 2 * for_each_tile + three_gates
        layer = _encoder_layer(width, self.intermediate_size) - 4 * width  # Attention has no biases.
        layers = self.num_hidden_layers * layer + self.num_global_layers * (layer + 2)  # with two gates
        return self.patch_matrix + class_token + tables + two_layer_norms + layers


class Llama4Tower(ClipTower):
    """CLIP's weights, and then an MLP of two matrices."""

    intermediate_size: int = size(5632)
    num_hidden_layers: int = layer_count(34)
    image_size: int = count(448, most=LARGEST_IMAGE)
    patch_size: int = count(14)
    projector_input_dim: int = count(4096)
    projector_output_dim: int = count(4096)
    vision_output_dim: int = count(7680)

    @property
    def output_width(self) -> int:
        return self.vision_output_dim

    def parameters(self) -> int:
        return super().parameters() + self.intermediate_size * self.projector_input_dim + self.projector_output_dim**2


class Gemma4Tower(VisionTower):
    """Gemma's layers, with a table of positions for each axis."""

    hidden_size: int = size(768)
    intermediate_size: int = size(3072)
    num_hidden_layers: int = layer_count(16)
    num_attention_heads: int = count(12)
    num_key_value_heads: int = count(12)
    head_dim: int = count(64)
    patch_size: int = count(16)
    position_embedding_size: int = count(10240)

    def parameters(self) -> int:
        width = self.hidden_size
        embeddings = 3 * self.patch_size**2 * width + 2 * self.position_embedding_size * width
        attention = 2 * (self.num_attention_heads + self.num_key_value_heads) * self.head_dim * width
        norms = 4 * width + 2 * self.head_dim
        return embeddings + self.num_hidden_layers * (attention + _gated_mlp(width, self.intermediate_size) + norms)


class Gemma4AudioTower(ConfigKeys):
    """Two small convolutions, and then a conformer."""

    hidden_size: int = size(1024)
    num_hidden_layers: int = layer_count(12)
    num_attention_heads: int = count(8)
    subsampling_conv_channels: tuple[int, ...] = list_of(whole_number(), default=(128, 32), most=2)
    conv_kernel_size: int = count(5)
    output_proj_dims: int = count(1536)

    @classmethod
    def from_config(cls, config: Any, path: str) -> "Gemma4AudioTower":
        if not isinstance(config, dict):
            raise RefusalError("INVALID_VALUE", path, "must be an object")
        tower = cls(**cls.read(config, path))
        if len(tower.subsampling_conv_channels) != 2:
            raise RefusalError("INVALID_VALUE", f"{path}.subsampling_conv_channels", "must have two numbers")
        return tower

    def parameters(self) -> int:
        width, (first, second) = self.hidden_size, self.subsampling_conv_channels
        subsampling = (9 + 1) * first + (9 * first + 1) * second + first // 4 * second * width  # 3 by 3, with norms
        two_mlps = 2 * (8 * width * width + 2 * width)
        attention = 5 * width * width + width // self.num_attention_heads
        convolution = 3 * width * width + self.conv_kernel_size * width + 2 * width
        layer = two_mlps + attention + convolution + 3 * width
        return subsampling + self.num_hidden_layers * layer + (width + 1) * self.output_proj_dims
