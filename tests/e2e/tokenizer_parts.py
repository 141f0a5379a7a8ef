"""Samples of the normalizers and pre-tokenizers that a tokenizer.json may hold."""

from tokenizers import Regex
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

NORMALIZERS = [
    norm.NFC(),
    norm.NFD(),
    norm.NFKC(),
    norm.NFKD(),
    norm.Replace(Regex(r"\s{2,}"), " "),
    norm.Replace(Regex(r"(?<=.)[0-9]*"), "#"),
    norm.Sequence([norm.Replace("e", ""), norm.Sequence([norm.Prepend("é "), norm.NFD()])]),
]


BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
EXPRESSIONS = [
    r"\p{Han}+|\p{Hiragana}|\P{^Greek}",
    r"[^\S\r\n]+|[\s-]{,2}\d",
    r"^\S|\s+$|[\u4e00-\x{9fa5}\x41]+",
    r"(?=(\d{3})+(?!\d))",
    r"(?<=\p{Ll})\p{Lu}|[]{}]|a{|(?>t+)h?+",
]
SPLITTERS = [
    *(pre.Split(Regex(r"\s|\d+"), how, invert) for how in BEHAVIORS for invert in (False, True)),
    *(pre.Split(Regex(expression), "isolated") for expression in EXPRESSIONS),
    pre.Split(".", "removed"),
    pre.Digits(individual_digits=False),
]
