"""Model shapes, and the GGUF keys and tensors that each one has."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

Keys = dict[str, int | float | list[int]]


@dataclass(frozen=True)
class Shape:
    architecture: str
    layers: int
    hidden: int
    feed_forward: int  # with experts, the width of each, and of the shared one
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    tied: bool = False
    window: int = 0
    delta_heads: tuple[int, int] = (0, 0)  # key heads and value heads
    delta_size: int = 128
    experts: tuple[int, int] = (0, 0)  # in all, and for each token


def qwen_35b(vocabulary: int) -> Shape:
    sizes = (40, 2048, 512, 16, 2, 256, vocabulary)
    return Shape("qwen35moe", *sizes, delta_heads=(16, 32), experts=(256, 8))


SHAPES = {
    "llama-3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, tied=True),
    "qwen3.5-4b": Shape("qwen35", 32, 2560, 9216, 16, 4, 256, 248320, True, delta_heads=(16, 32)),
    "qwen3.8-27b": Shape("qwen35", 64, 5120, 17408, 24, 4, 256, 248320, delta_heads=(16, 48)),
    "qwen3.6-35b-a3b": qwen_35b(248320),
    "minicpm-v-4.7-35b-a3b": qwen_35b(248144),
    "muse-glimmer-30b": Shape("muse-glimmer", 52, 6656, 19968, 32, 2, 128, 202048, window=2048),
    "nanbeige4.3-33b": Shape("llama", 52, 7168, 22016, 56, 8, 128, 166912),
    # For tests: 7 heads for each KV head, and sizes that end in the middle of a strip.
    "test-llama": Shape("llama", 2, 256, 256, 14, 2, 48, 333, tied=True),
    "test-qwen3": Shape("qwen3", 2, 256, 256, 4, 1, 64, 333, tied=True),
    "test-experts": Shape("qwen35moe", 4, 256, 96, 2, 1, 32, 333, False, 0, (2, 6), 48, (6, 2)),
    "test-sliding": Shape("muse-glimmer", 4, 256, 64, 2, 1, 32, 333, window=100),
}


class Role(Enum):
    MATRIX = auto()
    SENSITIVE = auto()  # a matrix to which presets give more bits
    HEAD = auto()
    EMBEDDING = auto()  # one that is not the head as well
    FLOAT = auto()  # a small matrix that stays F32
    NORM = auto()
    DECAY = auto()


class Tensor(NamedTuple):
    name: str
    dimensions: tuple[int, ...]  # columns last
    role: Role = Role.MATRIX


def config_keys(shape: Shape) -> Keys:
    keys: Keys = {
        "block_count": shape.layers,
        "context_length": 131072,
        "embedding_length": shape.hidden,
        "feed_forward_length": shape.feed_forward,
        "vocab_size": shape.vocabulary,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_size,
        "attention.value_length": shape.head_size,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": shape.head_size,
        "rope.freq_base": 500000.0,
    }
    if shape.window:
        keys["attention.sliding_window"] = shape.window
        keys["attention.sliding_window_pattern"] = 4
        keys |= {"logit_scale": 26**-0.5, "final_logit_softcapping": 20.0}
    if shape.delta_heads[0]:
        pairs = shape.head_size // 8
        keys["rope.dimension_count"] = 2 * pairs
        keys["rope.dimension_sections"] = [(pairs + 2 - axis) // 3 for axis in range(3)] + [0]
        keys["ssm.group_count"], keys["ssm.time_step_rank"] = shape.delta_heads
        keys["ssm.inner_size"] = shape.delta_heads[1] * shape.delta_size
        keys |= {"ssm.state_size": shape.delta_size, "ssm.conv_kernel": 4}
        keys["full_attention_interval"] = 4
    if shape.experts[0]:
        keys["expert_count"], keys["expert_used_count"] = shape.experts
        keys["expert_feed_forward_length"] = shape.feed_forward
        keys["expert_shared_feed_forward_length"] = shape.feed_forward
    return keys


def attention(shape: Shape, sensitive: Role) -> Iterator[Tensor]:
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    with_gate = 2 if shape.delta_heads[0] else 1
    yield Tensor("attn_q.weight", (queries * with_gate, shape.hidden))
    yield Tensor("attn_k.weight", (keys, shape.hidden))
    yield Tensor("attn_v.weight", (keys, shape.hidden), sensitive)
    yield Tensor("attn_output.weight", (shape.hidden, queries))
    if shape.window:
        yield Tensor("attn_gate.weight", (queries, shape.hidden))
    if shape.architecture != "llama":
        yield Tensor("attn_q_norm.weight", (shape.head_size,), Role.NORM)
        yield Tensor("attn_k_norm.weight", (shape.head_size,), Role.NORM)


def delta_net(shape: Shape, sensitive: Role) -> Iterator[Tensor]:
    key_heads, heads = shape.delta_heads
    values = heads * shape.delta_size
    channels = 2 * key_heads * shape.delta_size + values
    yield Tensor("attn_qkv.weight", (channels, shape.hidden), sensitive)
    yield Tensor("attn_gate.weight", (values, shape.hidden))
    yield Tensor("ssm_alpha.weight", (heads, shape.hidden))
    yield Tensor("ssm_beta.weight", (heads, shape.hidden))
    yield Tensor("ssm_conv1d.weight", (channels, 4), Role.FLOAT)
    yield Tensor("ssm_a", (heads,), Role.DECAY)
    yield Tensor("ssm_dt.bias", (heads,), Role.FLOAT)
    yield Tensor("ssm_norm.weight", (shape.delta_size,), Role.NORM)
    yield Tensor("ssm_out.weight", (shape.hidden, values))


def feed_forward(shape: Shape, sensitive: Role) -> Iterator[Tensor]:
    count, hidden, width = shape.experts[0], shape.hidden, shape.feed_forward
    blocks: dict[str, tuple[int, ...]] = {"_exps": (count,), "_shexp": ()} if count else {"": ()}
    for suffix, stack in blocks.items():
        yield Tensor(f"ffn_gate{suffix}.weight", (*stack, width, hidden))
        yield Tensor(f"ffn_up{suffix}.weight", (*stack, width, hidden))
        yield Tensor(f"ffn_down{suffix}.weight", (*stack, hidden, width), sensitive)
    if count:
        yield Tensor("ffn_gate_inp.weight", (count, hidden), Role.FLOAT)
        yield Tensor("ffn_gate_inp_shexp.weight", (hidden,), Role.FLOAT)


def layer(shape: Shape, index: int) -> Iterator[Tensor]:
    # As llama-quantize's medium presets do: the outer eighths, and every third layer between.
    eighth = shape.layers // 8
    more_bits = index < eighth or index >= 7 * shape.layers // 8 or (index - eighth) % 3 == 2
    sensitive = Role.SENSITIVE if more_bits else Role.MATRIX
    norms = ["attn_norm", "post_attention_norm" if shape.delta_heads[0] else "ffn_norm"]
    norms += ["post_attention_norm", "post_ffw_norm"] if shape.window else []
    yield from (Tensor(f"{name}.weight", (shape.hidden,), Role.NORM) for name in norms)
    mixer = delta_net if shape.delta_heads[0] and index % 4 != 3 else attention
    yield from mixer(shape, sensitive)
    yield from feed_forward(shape, sensitive)


def tensors(shape: Shape) -> Iterator[Tensor]:
    table = (shape.vocabulary, shape.hidden)
    yield Tensor("token_embd.weight", table, Role.HEAD if shape.tied else Role.EMBEDDING)
    for index in range(shape.layers):
        yield from (item._replace(name=f"blk.{index}.{item.name}") for item in layer(shape, index))
    yield Tensor("output_norm.weight", (shape.hidden,), Role.NORM)
    if not shape.tied:
        yield Tensor("output.weight", table, Role.HEAD)
