"""Trains a small DFlash drafter, and counts what the `dflash` package's own loop accepts with it.

    pip install torch transformers dflash
    python tests/tools/train_drafter.py tiny
    python tests/tools/train_drafter.py smollm build/bough FOLDER

The first writes tests/data/drafters/trained, after make_drafters.py. The second writes a drafter
for SmolLM2-135M-Instruct in about 9 minutes of one core.

Beside the weights, acceptance.json has the target and some cases, run greedily in float32: a
prompt, and for each pass of the model the tokens that it emitted. tests/e2e/test_drafters.py
holds Bough to those of the first.
"""

import argparse
import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import drafter_corpus
import torch
import transformers
from dflash import model as dflash
from huggingface_hub import snapshot_download

DATA = Path(__file__).resolve().parents[1] / "data"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
BLOCK = 8
MASK = 0
DECAY = torch.exp(-torch.arange(BLOCK - 1) / 4)  # the DFlash paper's weights for the guesses
TEXTS_PER_STEP = 4
ANCHORS_PER_TEXT = 24
RIVALS = 768  # frequent tokens, and as many random ones, stand in for the vocabulary in the loss
TINY_REPLY = 48
MARGIN = 0.04  # between logits that decide a tiny case; F16 keys and values move one by 0.01


@dataclass
class Text:
    tokens: Any  # [T]
    reply: int  # where the model's own tokens begin
    taps: Any  # [T, taps * H], in BF16


def new_drafter(target: Any, taps: list[int], **shape: Any) -> Any:
    model = target.config.get_text_config()
    config = transformers.Qwen3Config(
        vocab_size=model.vocab_size,
        hidden_size=model.hidden_size,
        max_position_embeddings=model.max_position_embeddings,
        num_target_layers=model.num_hidden_layers,
        block_size=BLOCK,
        dflash_config={"mask_token_id": MASK, "target_layer_ids": taps},
        **shape,
    )
    return dflash.DFlashDraftModel(config)


def read_text(target: Any, taps: list[int], prompt: list[int], reply: list[int]) -> Text:
    tokens = torch.tensor(prompt + reply)
    states = target.model(tokens[None], output_hidden_states=True).hidden_states
    return Text(tokens, len(prompt), dflash.extract_context_feature(states, taps)[0].bfloat16())


def draft_blocks(drafter: Any, target: Any, text: Text, scale: Any) -> tuple[Any, Any, Any]:
    """Blocks at random anchors, in one pass. Returns the guesses' states, labels and weights."""
    length = len(text.tokens)
    anchors = text.reply + torch.randperm(length - 1 - text.reply)[:ANCHORS_PER_TEXT]
    positions = anchors[:, None] + torch.arange(BLOCK)
    truth = text.tokens[positions.clamp(max=length - 1)]
    blocks = truth.masked_fill(torch.arange(BLOCK) > 0, MASK)
    # A row sees the text before its anchor, and its own block.
    own = anchors.repeat_interleave(BLOCK)[:, None]
    visible = torch.cat([torch.arange(length) < own, own == own.T], dim=1)
    states = drafter(
        position_ids=torch.cat([torch.arange(length), positions.flatten()])[None],
        attention_mask=visible[None, None],
        noise_embedding=target.get_input_embeddings()(blocks.view(1, -1)),
        target_hidden=(text.taps * scale)[None],
    ).view(len(anchors), BLOCK, -1)
    weights = DECAY * (positions[:, 1:] < length)
    return states[:, 1:].flatten(0, 1), truth[:, 1:].flatten(), weights.flatten()


def sampled_loss(head: Any, frequent: Any, states: Any, labels: Any, weights: Any) -> Any:
    certain = torch.cat([frequent, labels])
    rivals = torch.cat([certain, torch.randint(len(head), (RIVALS,))]).unique()
    # Each random rival speaks for the many that were not drawn.
    boost = torch.tensor(max(len(head) / RIVALS, 1)).log() * ~torch.isin(rivals, certain)
    losses = torch.nn.functional.cross_entropy(
        states @ head[rivals].T + boost, torch.searchsorted(rivals, labels), reduction="none"
    )
    return (losses * weights).sum() / weights.sum()


@torch.enable_grad()  # type: ignore[untyped-decorator]
def train(drafter: Any, target: Any, texts: list[Text], steps: int, rate: float) -> None:
    head = target.lm_head.weight
    replies = torch.cat([text.tokens[text.reply :] for text in texts])
    frequent = replies.bincount().argsort(descending=True)[:RIVALS]
    # The taps' channels differ a hundredfold. They are evened out here, and `fc` takes that over.
    sample = torch.cat([text.taps[text.reply :] for text in texts[:50]]).float()
    scale = sample.square().mean(0).rsqrt()
    optimiser = torch.optim.AdamW(drafter.parameters(), rate, (0.9, 0.98), weight_decay=0.1)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 30, 1, 2 * (1 - step / steps))
        chosen = random.sample(texts, TEXTS_PER_STEP)
        parts = [draft_blocks(drafter, target, text, scale) for text in chosen]
        loss = sampled_loss(head, frequent, *map(torch.cat, zip(*parts, strict=True)))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(drafter.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        if step % 50 == 0:
            print(f"step {step} of {steps}: loss {loss.item():.2f}", flush=True)
    drafter.fc.weight.data *= scale


def save(drafter: Any, folder: Path) -> Any:
    """Returns the drafter as saved, which is rounded to BF16."""
    drafter.to(torch.bfloat16).save_pretrained(folder)
    return dflash.DFlashDraftModel.from_pretrained(folder, dtype=torch.float32)


def undoable_cache(config: Any) -> Any:
    """The package's own keeps too few DeltaNet states for today's transformers to undo a block."""
    cache = transformers.DynamicCache(config=config)
    cache.activate_past_recording(recurrent_states_to_keep=BLOCK)
    return cache


def reference_case(drafter: Any, target: Any, prompt: list[int], length: int) -> dict[str, Any]:
    """Leaves out the passes that the length limit or the end of the turn cut short."""
    end = target.config.get_text_config().eos_token_id
    with (
        mock.patch.object(dflash, "_make_cache", undoable_cache),
        mock.patch("torch.cuda.synchronize"),  # which its statistics call on any device
    ):
        run = dflash.dflash_generate(
            drafter, target, torch.tensor([prompt]), length, [end], return_stats=True
        )
    tokens, passes, done = run.output_ids[0, len(prompt) :].tolist(), [], 1
    for count in run.acceptance_lengths:
        if done + BLOCK > length or end in tokens[done : done + count]:
            break
        passes.append(tokens[done : done + count])
        done += count
    return {"prompt": prompt + tokens[:1], "passes": passes}


def write_cases(folder: Path, target: str, cases: list[dict[str, Any]]) -> None:
    (folder / "acceptance.json").write_text(json.dumps({"target": target, "cases": cases}) + "\n")
    counts = [len(tokens) for case in cases for tokens in case["passes"]]
    print(f"{sum(counts)} tokens in {len(counts)} passes: {sum(counts) / len(counts):.3f} each")


def train_smollm(bough: Path, folder: Path) -> None:
    source = Path(snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors"]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    target = transformers.LlamaForCausalLM.from_pretrained(source, dtype=torch.float32)
    target.requires_grad_(False)
    taps, prompts = [1, 19, 28], drafter_corpus.make_prompts(tokenizer, held_out=False)[:256]
    replies = map(tokenizer.encode, drafter_corpus.greedy_replies(bough, source, prompts, 128))
    pairs = zip(prompts, replies, strict=True)
    texts = [read_text(target, taps, *pair) for pair in pairs if len(pair[1]) > BLOCK]
    drafter = new_drafter(
        target,
        taps,
        num_hidden_layers=1,
        intermediate_size=1024,
        num_attention_heads=8,
        num_key_value_heads=4,
        head_dim=64,
    )
    train(drafter, target, texts, steps=700, rate=2e-3)
    drafter = save(drafter, folder)
    held_out = drafter_corpus.make_prompts(tokenizer, held_out=True)[:7]
    write_cases(folder, SMOLLM, [reference_case(drafter, target, p, 80) for p in held_out])


def least_lead(logits: Any) -> Any:
    """How far the best token stays ahead of the second, over the positions of each text."""
    best = logits.topk(2).values
    return (best[..., 0] - best[..., 1]).amin(-1)


def clear_cut(drafter: Any, target: Any, case: dict[str, Any]) -> bool:
    """Whether no guess that decides a count is so near a tie that rounding could tip it."""
    spy = mock.patch.object(drafter, "compute_logits", side_effect=drafter.compute_logits)
    with spy as calls:
        reference_case(drafter, target, case["prompt"][:-1], TINY_REPLY)
    for call, tokens in zip(calls.call_args_list, case["passes"], strict=False):
        logits = drafter.compute_logits(*call.args)[0, : len(tokens)]
        wanted = torch.tensor(tokens[: len(logits)])[:, None]
        lead = logits.gather(1, wanted)[:, 0] - logits.scatter(1, wanted, -torch.inf).amax(1)
        if lead.abs().min() < MARGIN:
            return False
    return True


def train_tiny() -> None:
    """A random model's text cannot be foreseen, so this drafter learns it by heart.

    It is trained without its first layer's window, and so errs often enough when run with it that
    passes emit every count of tokens.
    """
    name, taps, folder = "families/qwen35", [0, 2], DATA / "drafters" / "trained"
    kind = transformers.Qwen3_5ForConditionalGeneration
    target = kind.from_pretrained(DATA / name, dtype=torch.float32).requires_grad_(False)
    prompts = torch.randint(3, target.config.text_config.vocab_size, (1000, 12))
    run = target.generate(
        prompts, max_new_tokens=TINY_REPLY, output_logits=True, return_dict_in_generate=True
    )
    replies = run.sequences[:, prompts.shape[1] :]
    usable = (least_lead(torch.stack(run.logits, 1)) > MARGIN) & (replies != MASK).all(1)
    pairs = list(zip(prompts[usable].tolist(), replies[usable].tolist(), strict=True))[:24]
    drafter = new_drafter(
        target,
        taps,
        num_hidden_layers=2,
        intermediate_size=96,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=16,
        layer_types=["sliding_attention", "full_attention"],
        use_sliding_window=True,
        sliding_window=16,
    )
    train(drafter, target, [read_text(target, taps, *pair) for pair in pairs], 300, 1e-2)
    drafter, cases = save(drafter, folder), []
    for prompt, reply in pairs:
        case = reference_case(drafter, target, prompt, TINY_REPLY)
        emitted = sum(case["passes"], case["prompt"][-1:])
        assert emitted == reply[: len(emitted)], "the reference's loop changed the reply"
        if clear_cut(drafter, target, case):
            cases.append(case)
    write_cases(folder, name, cases)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a small DFlash drafter.")
    recipes = parser.add_subparsers(dest="recipe", required=True)
    recipes.add_parser("tiny")
    smollm = recipes.add_parser("smollm")
    smollm.add_argument("bough", type=Path)
    smollm.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    random.seed(1)
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    if arguments.recipe == "tiny":
        train_tiny()
    else:
        train_smollm(arguments.bough, arguments.folder)


if __name__ == "__main__":
    main()
