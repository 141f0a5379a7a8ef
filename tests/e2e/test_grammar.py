"""Grammars and the JSON Schema compiler, against jsonschema and Python's re."""

import copy
import itertools
import json
import random
import re

import pytest
from matching import Matcher, check_reply, validator
from schemas import INTEGER, SCHEMAS, STRING, closed


@pytest.fixture(scope="module")
def matcher(drivers, data):
    with Matcher(drivers, data / "tiny" / "llama") as running:
        yield running


def judged_alike(matcher, schema, texts):
    judge = validator(schema)
    expected = {text: judge.is_valid(json.loads(text)) for text in texts}
    assert dict(zip(texts, matcher.accepts(["json", schema], texts), strict=True)) == expected
    return set(expected.values())


ODD_VALUES = [None, True, -1, 0, 2, 2.5, 131, "", "a", "zzzzzzzzzz", [], [1], {}, {"a": 1}]


def mutated(rng, value):
    """The value with one part replaced, dropped or added."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value = copy.copy(value)
    place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.7:
        value[place] = mutated(rng, value[place])
    elif rng.random() < 0.5:
        del value[place]
    elif isinstance(value, list):
        value += [value[place]] * 2
    else:
        value["other"] = value[place]
    return value


def test_there_are_enough_schemas():
    assert len({json.dumps(schema) for schema in SCHEMAS.values()}) >= 200


@pytest.mark.parametrize("name", SCHEMAS)
def test_every_finished_reply_is_valid_and_no_invalid_one_is_accepted(matcher, name):
    schema, rng = SCHEMAS[name], random.Random(0)
    texts = matcher.walks(["json", schema], 8)
    assert len(texts) >= 4
    for text in texts:
        check_reply(schema, text)
    judge = validator(schema)
    values = [mutated(rng, json.loads(text)) for text in texts * 3]
    invalid = [json.dumps(value) for value in values if not judge.is_valid(value)]
    assert not any(matcher.accepts(["json", schema], invalid))


def test_the_mask_agrees_with_single_tokens_in_a_real_vocabulary(drivers, smollm):
    with Matcher(drivers, smollm) as real:
        for name in ["pydantic-long", "pydantic-word", "pydantic-loose"]:
            [text] = real.walks(["json", SCHEMAS[name]], 1, stride=29)
            check_reply(SCHEMAS[name], text)


# ---- Valid values are accepted, and only those ----

INTEGERS = [*range(-130, 131), 999, 1000, 1001, 2**62 - 1, 2**62 + 5, 2**62 + 6, -(2**63)]
FRACTIONS = [n / 8 for n in range(-20, 90) if n % 8] + [0.1, -0.1, -0.11, 0.001, 0.999999999]
STRINGS = ["", "a", "ab", "abc", "Abcd", "Abcdefg", "é😀", "😀é", "😃é", '\n\t"\\/', "a1", "1a1"]
STRINGS += [
    "aa1",
    "abcb",
    "紫色",
    'a "b"\\c',
    "+555-1234",
    "5551234",
    "x" * 30,
    "😀" * 60,
    "x" * 61,
]
OTHERS = [None, True, False, [], [1], ["a"], [1, "a"], [1, "a", 2], [1, "a", 2, 3], ["a"] * 4]
OTHERS += [[[1], []], {}, {"a": 1}, {"a": "b"}, {"b": 1}, {"a": 4, "b": "c"}, {"abc": True}]
OTHERS += [{"a": 1, "d": 1}, {"a": 1, "c": 1, "b": 1}, dict.fromkeys("abcd", 1), {"ab": 4}]
OTHERS += [{"red": 1}, {"value": 1, "next": {"next": None, "value": 2}}, {"p99": 99, "p3": 3}]
OTHERS += [{"left": {"left": 1, "sign": "*"}, "sign": "+"}, {"name": True, "names": 1}]
EXACT = """int float bool str any colour level literal age cold huge sevens share narrow quarters
    short long phone word found tags matrix pair point counts few by_colour either chain sum
    loose"""
EXACT_BY_HAND = """true beside filtered two_enums null patterns ahead astral draft4 steps tuple
    empty counted banned unlisted names wide one_of dead_end"""


@pytest.mark.parametrize("name", [f"pydantic-{n}" for n in EXACT.split()] + EXACT_BY_HAND.split())
def test_values_are_judged_as_jsonschema_does(matcher, name):
    values = INTEGERS + FRACTIONS + STRINGS + OTHERS
    texts = [json.dumps(value, ensure_ascii=False) for value in values]
    texts += [json.dumps(value, indent=2) for value in OTHERS]
    if "enum" not in json.dumps(SCHEMAS[name]):
        texts += [json.dumps(value) for value in STRINGS]
    assert True in judged_alike(matcher, SCHEMAS[name], texts)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "date": [
            f"{y}-{m:02}-{d}"
            for y in (1900, 2000, 2023, 2024)
            for m in range(14)
            for d in range(28, 33)
        ],
        "date-time": ["2024-02-29T23:59:59.5Z", "2024-01-01T24:00:00Z", "2024-01-01T10:00:00"],
        "time": ["10:00:00+05:30", "10:60:00Z", "10:00"],
        "ipv4": ["0.0.0.0", "255.1.20.199", "256.1.1.1", "1.1.1", "01.1.1.1"],
        "ipv6": ["::", "::1", "fe80::1:2", "1:2:3:4:5:6:7:8", "1::2::3", "1:2:3:4:5:6:7", "g::"],
        "uri": ["https://u@a.b:80/c%20d?e=f#g", "urn:a:b", "file:///a", "a b", "/a", "a://b/%g"],
        "uuid": ["123e4567-e89b-12d3-a456-426614174000", "123e4567"],
        "email": ["a.b+c@d-e.org", "nobody"],
    }.items(),
)
def test_formats(matcher, name, values):
    assert judged_alike(matcher, STRING | {"format": name}, list(map(json.dumps, values))) == {
        True,
        False,
    }


def test_exponents_keep_to_the_bounds(matcher):
    texts = [
        f"{m}e{e}"
        for m in ("1", "2.5", "-1", "0")
        for e in ("-7", "-05", "-4", "+0", "1", "2", "3")
    ]
    for bounds in [
        {},
        {"minimum": 1e-5, "maximum": 100},
        {"exclusiveMinimum": -10, "exclusiveMaximum": 250},
    ]:
        judged_alike(matcher, {"type": "number"} | bounds, texts)
    assert matcher.accepts(["json", {"type": "number"}], ["1e308", "2e308"]) == [True, False]


def random_pattern(rng, depth=0):
    atoms = ["a", "b", ".", "[^a]", "[a-b1]", r"\d", r"\W", r"\x61", r"\."]
    parts = []
    for _ in range(rng.randint(1, 3)):
        if depth < 2 and rng.random() < 0.15:
            parts.append(f"({rng.choice(['?=', '?!'])}{random_pattern(rng, depth + 1)})")
        elif rng.random() < 0.15:
            parts.append(rng.choice("^$|"))
        else:
            grouped = depth < 2 and rng.random() < 0.3
            atom = f"(?:{random_pattern(rng, depth + 1)})" if grouped else rng.choice(atoms)
            parts.append(atom + rng.choice(["", "", "*", "+?", "?", "{2}", "{1,2}", "{2,}"]))
    return "".join(parts)


def test_random_patterns_match_what_python_finds(matcher):
    words = ["".join(w) for n in range(5) for w in itertools.product("ab1.", repeat=n)]
    tokens = [matcher.tokenizer.encode(f'"{word}"', add_special_tokens=False).ids for word in words]
    for seed in range(300):
        pattern = random_pattern(random.Random(seed))
        pattern = f"^(?:{pattern})$" if seed % 2 else pattern
        schema = {"type": ["string", "null"], "pattern": pattern}
        found = [bool(re.search(pattern, word)) for word in words]
        assert matcher.answer(["json", schema], "accepted", tokens=tokens) == found, pattern


def test_unicode_categories(matcher):
    grammar = ["json", STRING | {"pattern": r"^\p{Lu}[\p{L}\u{1F600}]\P{N}$"}]
    assert matcher.accepts(grammar, ['"É紫!"', '"A😀a"', '"é紫!"', '"Aa٣"']) == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "text",
    ["", "{", "[1,]", "{,}", '{"a"}', "01", "1.", ".5", "+1", "1e", "NaN", "'a'", '"\n"', r'"\x"',
     r'"\ud83d"', r'"\ude00"', r'"\ud83d\u0041"', "1 1", "[" + " " * 2 + "]", "[\n\n\n]",
     "[\n" + " " * 65 + "]", "1" * 21, "0." + "1" * 19, '"<|im_start|>"'],
)  # fmt: skip
def test_malformed_or_idling_text_is_refused(matcher, text):
    assert matcher.accepts(["json", None], [text]) == [False]


@pytest.mark.parametrize(
    ("schema", "accepted", "refused"),
    [
        (closed("ab", a=INTEGER, b=INTEGER), '{"a":1,"b":2}', '{"b":2,"a":1}'),
        (closed(a=INTEGER, b=INTEGER), '{"b":2,"a":1}', '{"a":1,"a":1}'),
        ({"properties": {"a": INTEGER}}, '{"a":1}', '{"b":1}'),
        (
            {"properties": {"a": INTEGER}, "additionalProperties": True},
            '{"b":""}',
            r'{"\u0061":""}',
        ),
        (INTEGER | {"nullable": True}, "null", "1.0"),
        ({"anyOf": [{"$ref": "#"}, INTEGER]}, "0", "-0"),
        ({"type": "object", "required": ["a"]}, '{"a":1,"b":2}', '{"b":2,"a":1}'),
    ],
)
def test_the_documented_choices_among_valid_texts(matcher, schema, accepted, refused):
    assert matcher.accepts(["json", schema], [accepted, refused]) == [True, False]


def test_deep_ambiguity_costs_no_more_than_depth(matcher):
    text = '{"left":' * 500 + "1" + ',"sign":"*"},"sign":"+"}' * 250
    assert matcher.accepts(["json", SCHEMAS["pydantic-sum"]], [text, text[:-1]]) == [True, False]


def test_a_long_reply_reuses_its_memory_and_an_endlessly_deep_one_fails(matcher):
    assert matcher.accepts(["json", None], [json.dumps([{"a": [1]}] * 8000)]) == [True]
    tokens = [[matcher.tokenizer.token_to_id("[")] * 100000]
    assert "nests too deeply" in matcher.ask(["json", None], tokens=tokens)["error"]


# ---- Blocks ----

XML = "<parameter={}>\n{}\n</parameter>\n".format
TOOL = closed(
    ["code"], code=STRING, unit={"enum": ["C", "F"]}, at={"type": "array", "items": STRING}
)
CALL = ["sequence", ["through", "<call>"], ["object"], ["text", "</call>"]]


@pytest.mark.parametrize(
    ("grammar", "accepted", "refused"),
    [
        (["repeat", ["text", "ab"], 1, 2], ["ab", "abab"], ["", "aba", "ababab"]),
        (["repeat", ["repeat", ["text", "a"], 0], 0], ["", "a" * 50], ["b"]),
        (["sequence", ["token", 1], ["text", "a"]], ["<|im_start|>a"], ["a", "<|im_end|>a"]),
        (["text", "<|im_start|>"], [], ["<|im_start|>"]),
        (["through", "aab"], ["aab", "é\naaab"], ["aa", "aabaab", "aab."]),
        (["without", ""], ["", "any\n<text>"], ["<|im_start|>"]),
        (
            ["choice", ["without", "<call>"], CALL],
            ["Hi <cal", "So: <call>{}</call>"],
            ["<call>[]</call>", "a<call>"],
        ),
        (
            ["parameters", TOOL],
            [XML("code", '  x = "\\"\n'), XML("unit", "C") + XML("code", "") + XML("at", '["a"]')],
            [
                "",
                XML("code", "a</parameter>"),
                XML("code", "") * 2,
                XML("code", "") + XML("unit", '"C"'),
            ],
        ),
        (
            ["parameters", closed(s=STRING | {"minLength": 2, "maxLength": 3})],
            ["", XML("s", "abc")],
            [XML("s", "a"), XML("s", "abcd")],
        ),
        (["parameters", None], [XML("any", "thing")], [XML("", "thing")]),
    ],
)
def test_blocks(matcher, grammar, accepted, refused):
    verdicts = matcher.accepts(grammar, accepted + refused)
    assert verdicts == [True] * len(accepted) + [False] * len(refused)
    matcher.walks(grammar, 1, stride=23)


# ---- Refusals ----


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("not", STRING),
        ("if", STRING),
        ("contains", STRING),
        ("uniqueItems", True),
        ("dependentRequired", {"a": ["b"]}),
        ("unevaluatedProperties", False),
        ("oneOf", [INTEGER, {"type": "number"}]),
        ("oneOf", [closed(a=INTEGER), closed(b=INTEGER)]),
        ("format", "postcode"),
        ("minProperties", 2),
        ("minimum", 1e30),
        ("multipleOf", 1e-30),
        ("propertyNames", {"anyOf": [STRING]}),
        ("patternProperties", {r"\b": STRING}),
        *[("pattern", p) for p in [r"(a)\1", "(?<=a)b", r"\bx", "(?i)a", "(", "[a", "*", "a{3,2}"]],
        *[("pattern", p) for p in ["a.{40}$", "(a{999}){999}", "(" * 99 + ")" * 99, r"\p{Han}"]],
    ],
)
def test_what_is_not_enforced_is_refused_by_name_only_when_strict(matcher, keyword, value):
    schema = closed(place={keyword: value})
    assert f'property "place": "{keyword}" cannot be enforced' in matcher.refusal(schema)
    assert matcher.refusal(schema, strict=False) is None


def doubling(keyword, levels):
    steps = {str(i): {keyword: [{"$ref": f"#/$defs/{i + 1}"}] * 2} for i in range(levels)}
    return {"$ref": "#/$defs/0", "$defs": steps | {str(levels): STRING}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (3, "must be an object or a boolean, not an integer"),
        ({"type": "text"}, '"type" cannot be "text"'),
        ({"properties": []}, '"properties" cannot be an array'),
        ({"minLength": -1}, '"minLength" cannot be -1'),
        ({"multipleOf": 0}, "must be above 0"),
        ({"required": [1]}, "must list strings"),
        ({"$ref": "#/$defs/a"}, "does not exist"),
        ({"$ref": "other.json"}, "must point into the schema"),
        ({"$ref": "#"}, "form a loop"),
        (False, "no value satisfies"),
        ({"enum": []}, "no value satisfies"),
        (INTEGER | {"minimum": 1.2, "maximum": 1.8}, "no value satisfies"),
        (STRING | {"pattern": "^a{3}$", "maxLength": 2}, "no value satisfies"),
        (closed("a", a={"$ref": "#"}), "no value satisfies"),
        (closed(a=False) | {"minProperties": 1}, "no value satisfies"),
        (doubling("allOf", 30), "too complex"),
        (
            {"allOf": [{"anyOf": [{"minimum": i}, {"maximum": i}]} for i in range(30)]},
            "too complex",
        ),
        ({"allOf": [{"minimum": i} for i in range(33)]}, "more than 32 schemas"),
    ],
)
def test_a_bad_schema_is_refused_with_its_cause(matcher, schema, cause):
    assert cause in matcher.refusal(schema, strict=False)


def test_large_schemas_that_share_their_parts_are_cheap(matcher):
    assert matcher.accepts(["json", doubling("anyOf", 200)], ['"a"']) == [True]
    names = {"enum": [f"name {i}" for i in range(10000)]}
    assert matcher.accepts(["json", names], ['"name 9999"', '"name 10000"']) == [True, False]
