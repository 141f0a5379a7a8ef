"""Runs tests/drivers/grammar.c, and judges JSON with jsonschema."""

import json
import subprocess

import jsonschema
from tokenizers import Tokenizer


class Matcher:
    def __init__(self, drivers, folder):
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.normalizer = None
        self.process = subprocess.Popen(
            [drivers / "grammar", folder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.communicate(timeout=120)
        assert self.process.returncode == 0

    def ask(self, grammar, strict=True, **fields):
        print(json.dumps({"grammar": grammar, "strict": strict} | fields), file=self.process.stdin)
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def answer(self, grammar, part, **fields):
        reply = self.ask(grammar, **fields)
        assert "error" not in reply, reply["error"]
        return reply[part]

    def accepts(self, grammar, texts, strict=True):
        tokens = [self.tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
        return self.answer(grammar, "accepted", tokens=tokens, strict=strict)

    def walks(self, grammar, count, stride=7, strict=True):
        """The texts of those random replies that end."""
        walks = self.answer(grammar, "walks", walks=count, stride=stride, strict=strict)
        return [self.tokenizer.decode(w, skip_special_tokens=False) for w in walks if w is not None]

    def refusal(self, schema, strict=True):
        return self.ask(["json", schema], strict).get("error")


def validator(schema):
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    return kind(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def without_repeats(pairs):
    """Only a name that no schema lists can come twice; keep both values in view."""
    merged = {}
    for name, value in pairs:
        merged.setdefault(name, value)
    return merged


def check_reply(schema, text):
    for hook in (None, without_repeats):
        validator(schema).validate(json.loads(text, object_pairs_hook=hook))
