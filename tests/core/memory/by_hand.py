"""A Llama whose sizes can be worked out by hand, and short ways to ask about it."""

from dataclasses import dataclass

import pytest

from tests.cases import call
from trainplan import InvalidRequestError

BF16, FP32 = 2, 4  # bytes in one number
MIB, GIB = 2**20, 2**30


@dataclass(frozen=True)
class Llama:
    """The shapes are those of transformers' modeling_llama.py."""

    hidden: int = 256
    mlp: int = 768
    layers: int = 4
    heads: int = 8
    key_heads: int = 4
    vocabulary: int = 512
    tied: bool = False

    @property
    def config(self):
        return {
            "model_type": "llama",
            "hidden_size": self.hidden,
            "intermediate_size": self.mlp,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.key_heads,
            "vocab_size": self.vocabulary,
            "tie_word_embeddings": self.tied,
            "max_position_embeddings": 65536,
        }

    @property
    def key_width(self):
        return self.hidden // self.heads * self.key_heads

    @property
    def matrices(self):
        """The inputs and outputs of each linear module in a layer."""
        return {
            "q_proj": (self.hidden, self.hidden),
            "k_proj": (self.hidden, self.key_width),
            "v_proj": (self.hidden, self.key_width),
            "o_proj": (self.hidden, self.hidden),
            "gate_proj": (self.hidden, self.mlp),
            "up_proj": (self.hidden, self.mlp),
            "down_proj": (self.mlp, self.hidden),
        }

    @property
    def layer_matrix_parameters(self):
        return sum(inputs * outputs for inputs, outputs in self.matrices.values())

    @property
    def layer_parameters(self):
        """The matrices and two norms."""
        return self.layer_matrix_parameters + 2 * self.hidden

    @property
    def embedding_parameters(self):
        return self.vocabulary * self.hidden

    @property
    def outer_parameters(self):
        """The embedding, the last norm and the head."""
        head = 0 if self.tied else self.embedding_parameters
        return self.embedding_parameters + self.hidden + head

    @property
    def parameters(self):
        return self.layers * self.layer_parameters + self.outer_parameters

    def layer_adapter_parameters(self, rank=16, targets=None):
        """LoRA (Hu et al. 2021, section 4.1) gives a matrix one factor of rank x inputs and one of outputs x rank."""
        return sum(rank * sum(self.matrices[name]) for name in targets or self.matrices)

    def adapter_parameters(self, rank=16, targets=None):
        return self.layers * self.layer_adapter_parameters(rank, targets)

    @property
    def kept_on_the_stream(self):
        """Bytes that a bf16 layer's two norms keep for a token: the input in fp32, its normed form, and the output."""
        return 2 * (FP32 + BF16 + BF16) * self.hidden

    @property
    def kept_inside(self):
        """Bytes that a bf16 layer's attention and MLP keep for a token."""
        queries_and_output = 2 * BF16 * self.hidden
        keys_and_values = 2 * BF16 * self.key_width
        log_sum_exp = FP32 * self.heads
        gate_up_activation_and_product = 4 * BF16 * self.mlp
        return queries_and_output + keys_and_values + log_sum_exp + gate_up_activation_and_product

    @property
    def kept_by_a_layer(self):
        return self.kept_on_the_stream + self.kept_inside


TINY = Llama()
# Its logits outweigh a layer, so a long batch peaks in the loss, while everything that forward kept is still live.
WORDY = Llama(vocabulary=32768)
PURE_BF16 = {"precision": "bf16", "autocast": False}


def ask(model=TINY, /, layout=None, **job):
    """The answer for a Llama or a config.json. With the default of one token, the model's states make the peak."""
    config = model.config if isinstance(model, Llama) else model
    return call("memory", job={"hf_config": config, "sequence_length": 1} | job, layout=layout or {})


def part(answer, name):
    """One line of the breakdown."""
    return sum(item["bytes"] for item in answer["breakdown"] if item["name"] == name)


def states(answer):
    return {name: answer[f"{name}_bytes"] for name in ("weights", "gradients", "optimizer")}


def refusal(model=TINY, /, layout=None, **job):
    with pytest.raises(InvalidRequestError) as refused:
        ask(model, layout, **job)
    return refused.value
