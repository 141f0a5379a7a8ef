"""Random block drafters, each saved and run by its makers' code. Part of make_drafters.py."""

import copy
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from deepspec.eval.dspark.draft_ops import forward_dspark_draft_block
from deepspec.modeling.dspark import Qwen3DSparkModel, extract_context_feature
from dflash import model as dflash
from make_tiny_models import VOCABULARY
from safetensors.torch import load_file, save_file
from speculators.models.dspark import DSparkDraftModel
from transformers.generation.candidate_generator import DFlashTokenCandidateGenerator

Proposer = Callable[[Any, int], dict[str, Any]]

LAYERS = {
    "num_hidden_layers": 2,
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 2048,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "pad_token_id": None,
}
MASK = 1
WINDOW = 16
SLIDING, FULL = "sliding_attention", "full_attention"
HEADS = {
    "markov_rank": 32,
    "markov_head_type": "vanilla",
    "enable_confidence_head": True,
    "confidence_head_with_markov": True,
}


def load_target(folder: Path) -> Any:
    kind = json.loads((folder / "config.json").read_text())["architectures"][0]
    return getattr(transformers, kind).from_pretrained(folder, dtype=torch.float32)


def layer_states(target: Any, tokens: Any) -> Any:
    return target(input_ids=tokens, output_hidden_states=True).hidden_states


def qwen_config(**settings: Any) -> Any:
    rope = {"rope_type": "default", "rope_theta": 3e3}
    return transformers.Qwen3Config(
        **LAYERS | {"vocab_size": VOCABULARY, "rope_parameters": rope} | settings
    )


def randomise(model: Any) -> None:
    """Leaves alone what is frozen, which is the target's."""
    for name, weights in model.named_parameters():
        if not weights.requires_grad:
            continue
        if name.endswith("bias"):
            weights.normal_(0, 0.5)
        elif weights.ndim == 1:
            weights.uniform_(0.5, 1.5)
        elif name.endswith("base_kernel"):
            weights.normal_(0, 0.4)[:, 0] += 1
        elif "codebook" in name or "markov" in name:
            weights.normal_(0, 0.4)
        else:
            gain = 0.4 if "kernel_projection" in name else 1.0
            weights.normal_(0, gain * weights.shape[-1] ** -0.5)


def save_random(model: Any, folder: Path) -> None:
    randomise(model)
    model.to(torch.bfloat16).save_pretrained(folder)


def reload(kind: Any, folder: Path, **options: Any) -> Any:
    model, report = kind.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model


def dflash_block(model: Any, target: Any, tokens: Any, anchor: int) -> tuple[Any, Any]:
    """The final states and logits of the first block that the package's own loop drafts."""
    seen = []

    def record(hidden: Any, head: Any) -> Any:
        seen.append((hidden, dflash.DFlashDraftModel.compute_logits(model, hidden, head)))
        raise StopIteration

    forced = mock.patch.object(dflash, "sample", return_value=tokens[:, anchor, None])
    with forced, mock.patch.object(model, "compute_logits", record), suppress(StopIteration):
        dflash.dflash_generate(model, target, tokens[:, :anchor], model.block_size, None)
    return seen[0]


def write_dflash(folder: Path, target_folder: Path) -> Proposer:
    config = qwen_config(
        layer_types=[SLIDING, FULL],
        use_sliding_window=True,
        sliding_window=WINDOW,
        num_target_layers=4,
        block_size=8,
        dflash_config={"mask_token_id": MASK, "target_layer_ids": [0, 2]},
    )
    save_random(dflash.DFlashDraftModel(config), folder)
    model, target = reload(dflash.DFlashDraftModel, folder), load_target(target_folder)
    return lambda tokens, anchor: {"scores": dflash_block(model, target, tokens, anchor)[1][0]}


def write_dflash2(folder: Path, target_folder: Path) -> Proposer:
    config = qwen_config(
        layer_types=[SLIDING, SLIDING],
        use_sliding_window=True,
        sliding_window=WINDOW,
        is_causal=False,
        num_target_layers=4,
        rms_norm_eps=1e-5,
        dflash_config={
            "block_size": 8,
            "mask_token_id": MASK,
            "target_layer_ids": [0, 1, 2],
            "conv_kernel_size": 2,
            "conv_group_size": 16,
            "selector_rank": 32,
            "selector_top_k": 16,
            "input_embedding_scale": 3.0,
            "output_multiplier": 1.3,
            "final_logit_softcapping": 5.0,
        },
    )
    save_random(dflash.DFlash2DraftModel(config), folder)
    # Published codebooks have no suffix.
    path = folder / "model.safetensors"
    tensors = {name.replace("book.weight", "book"): w for name, w in load_file(path).items()}
    save_file(tensors, path, {"format": "pt"})
    model, target = reload(dflash.DFlash2DraftModel, folder), load_target(target_folder)

    def propose(tokens: Any, anchor: int) -> dict[str, Any]:
        hidden, logits = dflash_block(model, target, tokens, anchor)
        # As a batch of blocks of one row, each after its own forced token.
        parents = tokens[0, anchor : anchor + hidden.shape[1]]
        _, kept, chances = model.candidate_selector.select(
            hidden.transpose(0, 1), logits.transpose(0, 1), parents, temperature=1.0
        )
        scores = torch.zeros_like(logits[0]).scatter(1, kept[:, 0], chances[:, 0]).log()
        return {"scores": scores, "logits": logits[0]}

    return propose


def write_dspark(folder: Path, target_folder: Path) -> Proposer:
    block, taps, target = 7, [-1, 0], load_target(target_folder)
    config = qwen_config(
        num_attention_heads=2,
        num_key_value_heads=1,
        head_dim=32,
        num_target_layers=2,
        block_size=block,
        mask_token_id=MASK,
        target_layer_ids=taps,
        num_anchors=512,
        **HEADS,
    )
    model = Qwen3DSparkModel(config)
    model.initialize_embeddings_and_head(
        embed_tokens=target.get_input_embeddings(), lm_head=target.lm_head
    )
    save_random(model, folder)
    model = reload(Qwen3DSparkModel, folder)

    def propose(tokens: Any, anchor: int) -> dict[str, Any]:
        chain = tokens[:, anchor : anchor + block]
        cache = transformers.DynamicCache()
        cache.crop = lambda _: None  # DeepSpec crops it afterwards, in a way since withdrawn
        hidden = forward_dspark_draft_block(
            model,
            draft_input_ids=chain.masked_fill(torch.arange(block) > 0, MASK),
            position_ids=torch.arange(tokens.shape[1])[None],
            past_key_values_draft=cache,
            target_hidden_states=extract_context_feature(
                layer_states(target, tokens[:, :anchor]), taps
            ),
            start=anchor,
            block_size=block,
        )
        logits = model.compute_logits(hidden)[0]
        return {
            "scores": model.sample_draft_token_step(logits, prev_token_ids=chain[0])[1],
            "logits": logits,
            "confidence": model.predict_confidence_step(hidden, chain).sigmoid().flatten(),
        }

    return propose


def write_speculators(folder: Path, target_folder: Path) -> Proposer:
    target, taps = load_target(target_folder), [1]
    kept = torch.randperm(VOCABULARY)[:160].sort().values
    layers = qwen_config(layer_types=[SLIDING, FULL], use_sliding_window=True, sliding_window=2048)
    model = DSparkDraftModel.from_training_args(
        layers,
        t2d=torch.isin(torch.arange(VOCABULARY), kept),
        d2t=kept - torch.arange(len(kept)),
        verifier_name_or_path=str(target_folder),
        draft_vocab_size=len(kept),
        target_layer_ids=taps,
        block_size=6,
        mask_token_id=MASK,
        sample_from_anchor=False,
        draft_attn_impl="eager",
        **HEADS,
    )
    randomise(model)
    for weights in model.parameters():
        weights.copy_(weights.bfloat16())
    copy.deepcopy(model).to(torch.bfloat16).save_pretrained(folder)
    (folder / "config.py").unlink()  # a copy of the package's source
    model.eval()

    def widen(logits: Any) -> Any:
        wide = torch.full((model.block_size - 1, VOCABULARY), -torch.inf)
        return wide.index_copy(1, kept, logits[0, 1:])

    def propose(tokens: Any, anchor: int) -> dict[str, Any]:
        """The package has only a training pass. It anchors a block where the loss mask is set."""
        states, logits = layer_states(target, tokens), []
        hook = model.lm_head.register_forward_hook(lambda _, __, out: logits.append(out))
        metrics = mock.patch("speculators.models.dspark.core.compute_metrics", return_value=(0, 0))
        with hook, metrics as measure, torch.compiler.set_stance("force_eager"):
            model(
                hidden_states=torch.cat([states[tap] for tap in taps], -1),
                input_ids=tokens,
                loss_mask=(torch.arange(tokens.shape[1]) == anchor)[None],
                verifier_last_hidden_states=states[-1],
                document_ids=torch.zeros_like(tokens),
                max_anchors=1,
            )
        scores, _, confidence = measure.call_args.args[:3]
        return {
            "scores": widen(scores),
            "logits": widen(logits[0]),
            "confidence": confidence[0, 1:].sigmoid(),
        }

    return propose


def write_assistant(folder: Path, target_folder: Path) -> Proposer:
    kind = transformers.MuseGlimmerAssistantModel
    config = kind.config_class(
        **LAYERS,
        rope_parameters={"rope_type": "default", "rope_theta": 3e3},
        sliding_window=WINDOW,
        block_size=8,
        mask_token_id=MASK,
        target_layer_ids=[1, 2],
    )
    save_random(kind(config), folder)
    model, target = reload(kind, folder), load_target(target_folder)

    def propose(tokens: Any, anchor: int) -> dict[str, Any]:
        generator = DFlashTokenCandidateGenerator(
            model,
            target.get_input_embeddings(),
            target.get_output_embeddings(),
            transformers.GenerationConfig(max_length=2048),
        )
        text = tokens[:, : anchor + 1]
        _, logits = generator.get_candidates(
            text,
            {"position_ids": torch.arange(anchor + 1)[None], "attention_mask": None},
            target(input_ids=text[:, :-1], output_hidden_states=True),
            is_first_iteration=False,
            n_last_matches=0,
        )
        return {"scores": logits[0]}

    return propose
