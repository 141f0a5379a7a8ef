"""The template language, held to transformers' own renderer."""

import datetime
import itertools
import math
import random
import struct
import unicodedata

import pytest
from templates import DATA, INVALID, UNSUPPORTED, VARIABLES, oracle, render, run_cases


def differences(drivers, cases):
    """The cases with another outcome than in transformers, where both failing is the same."""
    found = []
    for case, result in zip(cases, run_cases(drivers, cases), strict=True):
        expected = oracle(case["template"], case["variables"])
        if result.get("text") != expected:
            found.append((case, expected, result.get("text", result.get("error"))))
    return found


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_snippets(drivers):
    lines = (DATA / "templates" / "snippets.txt").read_text(encoding="utf-8").split("\n")
    templates = [line.replace("⏎", "\n") for line in lines if line and not line.startswith("#")]
    assert [template for template in templates if oracle(template, VARIABLES) is None] == []
    assert differences(drivers, [{"template": t, "variables": VARIABLES} for t in templates]) == []


# Ellipsis stands for a variable that is not there.
SAMPLES = [..., None, True, 0, 7, -2, 2.5, -0.75, "", "12", " é<B c\n", [], [2, 1], ["b", "A"]]
SAMPLES += [{}, {"12": 1, "a": None}]
BINARY = "+ - * / // % ** ~ == != < <= > >= in and or"
FILTERS = """abs capitalize center count default dictsort e first float indent int join last length
    list lower max min round safe sort string sum title tojson trim upper wordcount items|list
    reverse|list unique|list select|list map('upper')|list selectattr('a')|list batch(2)|list"""
TESTS = """boolean callable defined escaped even false float integer iterable lower mapping none
    number odd sequence string true undefined upper"""


def with_samples(expressions, names):
    return [
        {
            "template": "{{ [" + expression + "] }}",
            "variables": {k: v for k, v in zip(names, values, strict=True) if v is not ...},
        }
        for expression in expressions
        for values in itertools.product(SAMPLES, repeat=len(names))
    ]


def test_every_operator_on_every_pair_of_types(drivers):
    expressions = [f"a {op} b" for op in BINARY.split() if op != "**"] + ["a[b]", "a[b:]"]
    expressions += ["a ** b if a is not number or a >= 0 or b is not float"]  # else complex
    assert differences(drivers, with_samples(expressions, "ab")) == []


def test_every_filter_and_test_on_every_type(drivers):
    expressions = [f"a|{name}" for name in FILTERS.split()] + ["-a", "+a", "not a", "a.a"]
    expressions += [f"a is {name}" for name in TESTS.split()]
    assert differences(drivers, with_samples(expressions, "a")) == []


def test_white_space_control_in_random_mixes(drivers):
    rng = random.Random(1)
    tags = ["{%A set x = 1 B%}", "{#A c B#}", "{{A 1 }}", "{{ 1 -}}", "{%A raw %} \n {% endraw B%}"]

    def piece():
        text = rng.choice([*tags, " ", "\t", "\n", "\n", "\r\n", "\r", "x"])
        return text.replace("A", rng.choice(["", "-", "+"])).replace(
            "B", rng.choice(["", "-", "+"])
        )

    templates = ["".join(piece() for _ in range(8)) for _ in range(500)]
    assert differences(drivers, [{"template": t, "variables": {}} for t in templates]) == []


def test_floats_print_as_in_python(drivers):
    rng = random.Random(2)
    numbers = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(1000)]
    numbers += [2.0**k for k in range(-1074, 1024)] + [10.0**k / 3 for k in range(-8, 20)]
    numbers = [x for x in numbers if math.isfinite(x)]
    assert render(drivers, "{{ x }}", x=numbers)["text"] == str(numbers)


def test_case_and_classes_of_characters(drivers):
    """All of Unicode 3.2, on which every Python and utf8proc agree, less most of CJK."""
    known = unicodedata.ucd_3_2_0.category
    codes = itertools.chain(range(0x3400), range(0xF900, 0x10500))
    characters = [chr(code) for code in codes if known(chr(code)) != "Cn"]
    template = """{% for c in x %}
        {{ [c, c.upper(), c.lower(), c.title(), c.isspace(), c.isalpha(), c.isalnum()] }}
    {% endfor %}"""
    lines = render(drivers, template, x=characters)["text"].split("\n")
    assert lines == oracle(template, {"x": characters}).split("\n")


def test_strftime_now(drivers):
    form = "%d %b %Y, %A %B %-d %y/%m %j %%%z é"
    before = datetime.datetime.now().strftime(form)
    text = render(drivers, "{{ strftime_now(form) }}", form=form)["text"]
    assert text in (before, datetime.datetime.now().strftime(form))


def test_bom_and_crlf(drivers):
    clean = "{% if true %}\n  a\n  {% endif %}\n{{ 'b\nc' }}\n"
    saved = "\ufeff" + clean.replace("\n", "\r\n")
    assert render(drivers, saved)["text"] == oracle(clean, {})


FAULTS = [
    ("{{ 1 + }}", "expected an expression, not '}}'"),
    ("{{ 1 2 }}", "expected '}}', not '2'"),
    ("{{ (1] }}", "expected ')', not ']'"),
    ("{{ a ? b }}", "not '?'"),
    ("{{ 1", "but the template ends"),
    ("{{ 'a }}", "the string has no end"),
    ("{{ '\\x4' }}", "too few digits"),
    ("{# a", "the comment has no end"),
    ("{% raw %}a", "has no 'endraw'"),
    ("{% if 1 %}", "expected 'endif'"),
    ("{% for x in l %}{% endif %}", "expected 'endfor', not 'endif'"),
    ("{% endfor %}", "not 'endfor'"),
    ("{% set 1 = 2 %}", "expected a name"),
    ("{% break %}", "not directly in a for loop"),
    ("{{ missing.x }}", "'missing' is undefined"),
    ("{{ d.z + 1 }}", "'z' is undefined"),
    ("{{ s + 1 }}", "cannot apply '+' to str and int"),
    ("{{ s < 1 }}", "cannot compare str and int"),
    ("{{ 1 // 0 }}", "division by zero"),
    ("{{ n() }}", "cannot be called"),
    ("{{ l.append(1) }}", "'append' would change its object"),
    ("{{ l|select|length }}", "generator has no length"),
    ("{{ s|trim(x=1) }}", "unexpected argument 'x'"),
    ("{{ s.replace('a') }}", "lacks argument 2"),
    ("{{ s.split('') }}", "the separator is empty"),
    ("{{ '{} {}'.format(1) }}", "more fields than values"),
    ("{{ missing|tojson }}", "'missing' is undefined"),
    ("{{ range(100001) }}", "more than 100000 items"),
    ("{% for x in n %}{% endfor %}", "int is not iterable"),
    ("{% set a, b = l %}", "cannot unpack 3 values into 2"),
    ("{% set d.a = 1 %}", "only a namespace's attributes"),
    ("{{ namespace(_a=1) }}", "cannot hold '_a'"),
    ("{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}", "'m' takes at most 1"),
    ("{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}", "unexpected argument 'a'"),
    ("{{ raise_exception('No ' ~ n) }}", "No 5"),
]
GAPS = [
    ("{% include 'a' %}", "the tag 'include'"),
    ("{% block a %}{% endblock %}", "the tag 'block'"),
    ("{{ s|urlize }}", "'urlize'"),
    ("{{ s|from_json }}", "the filter 'from_json'"),
    ("{{ l|select('prime')|list }}", "the test 'prime'"),
    ("{{ s.zfill(3) }}", "'zfill'"),
    ("{{ cycler(1) }}", "'cycler'"),
    ("{{ 2 ** 64 }}", "beyond 64 bits"),
    ("{{ 99999999999999999999 }}", "beyond 64 bits"),
    ("{{ '{:>5}'.format(1) }}", "the format field {:>5}"),
    ("{{ '%x' % 1 }}", "%x"),
    ("{{ strftime_now('%f') }}", "'%f'"),
    ("{{ d.items }}", "printing a value of type function"),
]


@pytest.mark.parametrize(("table", "status"), [(FAULTS, INVALID), (GAPS, UNSUPPORTED)])
def test_errors_name_the_cause_and_the_line(drivers, table, status):
    start = "{# one\n#}{{ 'two\n' -}}\n"
    cases = [{"template": start + template, "variables": VARIABLES} for template, _ in table]
    for (template, cause), result in zip(table, run_cases(drivers, cases), strict=True):
        assert result.get("status") == status, (template, result)
        assert result["error"].startswith("template line 4: ") and cause in result["error"], result
        assert status == UNSUPPORTED or oracle(template, VARIABLES) is None


def repeated(first, step, last=""):
    """A template that takes 100,000 steps on a namespace's `x`."""
    loop = f"{{% for i in range(100000) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(x={first}) %}}{loop}{last}"


DEEP = "nested more than 400 deep"
NESTED = "nested more than 100 deep"
LIMITS = {
    "source": ("x" * (2**20 + 1), "larger than 1 MiB"),
    "brackets": ("{{ " + "[(1 + 2 * 3 ** f(a=" * 9999, NESTED),
    "signs": ("{{ " + "-" * 9999, NESTED),
    "nots": ("{{ " + "not " * 9999, NESTED),
    "blocks": ("{% macro m() %}{% if 1 %}" * 9999, NESTED),
    "targets": ("{% set " + "(" * 9999, NESTED),
    "chain": ("{{ 1" + " + 1" * 9999 + " }}", DEEP),
    "macro": ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", DEEP),
    "default": ("{% macro m(a=m()) %}{% endmacro %}{{ m() }}", DEEP),
    "argument": (
        "{% macro m() %}{{ " + "dict(a=" * 90 + "m()" + ")" * 90 + " }}{% endmacro %}{{ m() }}",
        DEEP,
    ),
    "loop": ("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", DEEP),
    "loop test": (
        "{% macro m() %}{% for x in [1] if m() %}{% endfor %}{% endmacro %}{{ m() }}",
        DEEP,
    ),
    "map": ("{{ 'a'|map(*['map'] * 9999) }}", DEEP),
    "print": (repeated("[]", "[ns.x]", "{{ ns.x }}"), DEEP),
    "json": (repeated("{}", "{1: ns.x}", "{{ ns.x|tojson }}"), DEEP),
    "compare": (
        repeated("[{}, {}]", "[{1: ns.x[0]}, {1: ns.x[1]}]", "{{ ns.x[0] == ns.x[1] }}"),
        DEEP,
    ),
    "cycle": ("{% set ns = namespace() %}{% set ns.x = ns %}{{ ns }}", DEEP),
    "string": (repeated("'a'", "ns.x + ns.x"), "longer than 64 MiB"),
    "output": ("{% set a = 'a' * 9999 %}{% for i in range(9999) %}{{ a }}{% endfor %}", "64 MiB"),
    "memory": ("{{ [0] * 2 ** 40 }}", "more than 512 MiB of memory"),
    "steps": (
        "{% set a = 'a' * 999999 %}{% for i in range(99999) %}{{ 'b' in a }}{% endfor %}",
        "more than 200 million steps",
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits(drivers, name):
    template, cause = LIMITS[name]
    result = render(drivers, template)
    assert result.get("status") == INVALID and cause in result["error"], result


@pytest.mark.parametrize(
    ("first", "step", "length"),
    [
        ("''", "ns.x + 'é' + '123456789'", 10**6),
        ("''", "'1234é' ~ ns.x ~ '56789'", 10**6),
        ("''", "ns.x + ('a' if ns.x.endswith('é') or ns.x|length < 0 else 'é')", 10**5),
        ("[]", "ns.x + [i]", 10**5),
    ],
)
def test_growing_a_value_is_linear(drivers, first, step, length):
    """Copying at each step would pass the limits on steps and memory many times over."""
    assert render(drivers, repeated(first, step, "{{ ns.x|length }}"))["text"] == str(length)


def test_a_round_of_a_loop_gives_its_memory_back(drivers):
    template = "{% set a = 'a' * 99999 %}{% for i in range(1000) %}{% set b = a + a %}{% endfor %}."
    assert render(drivers, template).get("text") == "."


# What came from `u`, `k` or `o` stands between « and ».
MARKED = {
    "'<' + u + '>'": "<« a,B\n»>",
    "('<' ~ u)[:3] ~ (u ~ '>')[-2:] ~ ('x' ~ u)[::-1]": "<« a\n»>«\nB,a »x",
    "('x' ~ u)|upper ~ ('X' ~ u)|lower ~ ('x' ~ u)|title": "X« A,B\n»x« a,b\n»X« A,b\n»",
    "u|trim ~ '.' ~ u.split(',')|join('-')": "«a,B».« a»-«B\n»",
    "u.replace(',', ';') ~ 'x-y'.replace('-', u.strip())": "« a»;«B\n»x«a,B»y",
    "u.strip().join('xy') ~ u|list|first": "x«a,B»y« »",
    "(u.strip() ~ '.') * 2": "«a,B».«a,B».",
    "'<%s>' % u ~ '<{}>'.format(k)": "<« a,B\n»><«7»>",
    "[u, 'x']": "[«' a,B\\n'», 'x']",
    "{'x': o, 'y': u}|tojson": '{"x": «{"<": [true, null]}», "y": «" a,B\\n"»}',
    "'<'|safe + (o|first) + '>'": "<«&lt;»&gt;",
    "(k + 1) ~ '.' ~ (k|string|int) ~ '.' ~ o|length": "«8».«7».1",
    "('x\n' ~ u|trim)|indent(1)|replace('\n', '')": "x «a,B»",
    "echo(u|trim)": "(«a,B»)",
    "('.' * 300 + u + '.' + u)[299:]": ".« a,B\n».« a,B\n»",
}


def test_every_operation_keeps_track_of_the_users_bytes(drivers):
    macro = "{% macro echo(x) %}{% set y %}({{ x }}){% endset %}{{ y }}{% endmacro %}"
    variables = {"u": " a,B\n", "k": 7, "o": {"<": [True, None]}}
    cases = [{"template": macro + "{{ " + e + " }}", "variables": variables} for e in MARKED]
    for expected, result in zip(MARKED.values(), run_cases(drivers, cases), strict=True):
        text = result["text"]
        for start, end in reversed(result["plain"]):
            text = f"{text[:start]}«{text[start:end]}»{text[end:]}"
        assert text == expected
