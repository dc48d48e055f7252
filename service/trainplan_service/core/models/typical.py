"""A model for a bare parameter count: a Llama with exactly that many, in Llama 3's proportions."""

from typing import NamedTuple

from trainplan_service.core.models.config import Architecture, architecture_of

# Llama 3 (The Llama 3 Herd of Models, table 3).
HEAD_DIM = 128
KEY_VALUE_HEADS = 8
VOCABULARY = 128256
LAYER_SQUARES = 13  # A layer of width h has about 13 h^2 parameters,
WIDTH_PER_LAYER = 128  # and a model has about h / 128 layers.
LARGE_WIDTH = 2048  # From here on, the queries are grouped and the width is a multiple of 1,024.
LARGEST_TIED = 4 * 10**9  # Llama 3.2's 1B and 3B share their embedding with the head.


class Typical(NamedTuple):
    architecture: Architecture
    summary: str


def typical_model(parameters: int) -> Typical:
    """The width and depth follow the proportions, and the MLP's width takes up the rest."""
    width = _width(parameters)
    heads = width // HEAD_DIM
    key_value_heads = KEY_VALUE_HEADS if width >= LARGE_WIDTH else heads
    tied = parameters < LARGEST_TIED
    vocabulary = min(VOCABULARY, parameters // (3 * width))  # In a tiny model, a third of the parameters.

    tables = vocabulary * width if tied else 2 * vocabulary * width
    in_layers = parameters - tables - width  # The last norm has `width`.
    layers = max(round(in_layers / (LAYER_SQUARES * width**2)), 1)
    attention = 2 * width * width + 2 * width * key_value_heads * HEAD_DIM
    two_norms = 2 * width
    in_mlps = in_layers - layers * (attention + two_norms)
    mlp_width, left_over = divmod(in_mlps, 3 * width * layers)

    values = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": mlp_width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": key_value_heads,
        "tie_word_embeddings": tied,
        "max_position_embeddings": None,
        "left_over_parameters": left_over,
    }
    return Typical(
        architecture=architecture_of("llama", tuple(values.items()), "causal_lm", "job.parameter_count"),
        summary=f"{layers} layers of width {width:,}, and a vocabulary of {vocabulary:,}",
    )


def _width(parameters: int) -> int:
    """parameters = 13 h^2 x h / 128, solved for h."""
    ideal: float = (parameters * WIDTH_PER_LAYER / LAYER_SQUARES) ** (1 / 3)
    if ideal >= LARGE_WIDTH:
        return round(ideal / 1024) * 1024
    return max(int(ideal / HEAD_DIM), 1) * HEAD_DIM
