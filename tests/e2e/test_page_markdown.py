"""The page's Markdown against markdown-it-py, and text that tries to be more than text."""

import re
from html.parser import HTMLParser

import pytest
from browsing import Visitor, chunk
from markdown_it import MarkdownIt
from serving import Server

ORACLE = MarkdownIt("commonmark", {"html": False, "breaks": True})
ORACLE.enable(["table", "strikethrough"])

SAMPLES = [
    "# One\n## Two ##\n###### Six\n#no\n\nTitle\n=====\nOther\n---\n***\nline\nbreak",
    "*a* **b** ***c*** _d_ __e__ ~~f~~ **bold *inner* text** *a **b** c* **a***b*",
    "snake_case_name, 2 * 3 * 4, a*b*c, **unclosed, ~5 and ~6, \\*not\\* \\q **Note:** x",
    "`a *b*` ``c ` d`` `` `e` `` `unclosed and **`f`**",
    '[a *b*](https://a.example/x_(y) "t") [0][1] <https://b.example> [m](mailto:a@b.example)',
    "[https://a.example](https://b.example) and [x] (y)",
    "- a\n- b\n  - c\n    1. d\n- e\nlazy\n\nafter",
    "Steps:\n1. one\n\n   more\n   ```py\n   x = 1\n     y\n   ```\n2. two\n\t- tab\n\n* * *",
    "3) three\n4) four\n- other\n-\n- last",
    "> a\n> > b\n>\n> - c\n\n> d\nlazy",
    "Text\n| a | b | c |\n|:--|:-:|--:|\n| `x` | y \\| z | **w** |\n| short |\n\nafter",
    "a | b\n--|--\n1 | 2 | 3\n\nnot | a table\n\n|\n|",
    "````md\n```\n# in\n```\n````\n~~~\n\n<b>\n~~~\n\n    indented\n\n    code\n\n```c\nopen",
    "a\r\n\r\n- b\r\n- c\r\n\r\n```\r\nd\r\n```",
    "<script>alert(1)</script> <img src=x onerror=alert(1)> <a href='https://a.example'>a</a>",
    "[a](javascript:alert(1)) [b](JAVASCRIPT:x) [c](data:text/html,x) <javascript:alert(1)>",
]


class Outline(HTMLParser):
    """Tags and text, without what is only for looks."""

    def __init__(self, html):
        super().__init__()
        self.text = ""
        self.feed(re.sub(r"<figcaption>.*?</figcaption>|<tbody></tbody>", "", html))
        parts = re.split(r"(⟦pre⟧.*?⟦/pre⟧)", self.text.replace("\n⟦/code⟧", "⟦/code⟧"), flags=re.S)
        self.text = "".join(p if p.startswith("⟦pre⟧") else p.replace("\n", "") for p in parts)
        # The page keeps a paragraph in every list item.
        self.text = re.sub(r"⟦/?p⟧", "¶", self.text)
        self.text = re.sub(r"¶*(⟦/?(li|ul|ol)[^⟧]*⟧)¶*", r"\1", self.text)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        align = found.get("align") or found.get("style", "").removeprefix("text-align:")
        detail = found.get("href") or align or found.get("start", "1").replace("1", "")
        self.text += "" if tag in ("span", "div", "figure") else f"⟦{tag}{detail}⟧"

    def handle_endtag(self, tag):
        self.text += "" if tag in ("span", "div", "figure", "br", "hr") else f"⟦/{tag}⟧"

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def visitor(browser, bough, data):
    with (
        Server(bough, data / "tiny" / "qwen2") as server,
        Visitor(browser, server) as opened,
    ):
        yield opened


def render(visitor, text, step=None):
    """The HTML after the text has come in pieces of `step` characters."""
    script = """async ([text, step]) => {
        const {showMarkdown} = await import("./page/markdown.js");
        const parent = document.createElement("div");
        for (let end = step; end < text.length + step; end += step)
            showMarkdown(parent, text.slice(0, end), []);
        return parent.innerHTML;
    }"""
    return visitor.page.evaluate(script, [text, step or len(text)])


@pytest.mark.parametrize("text", SAMPLES, ids=range(len(SAMPLES)))
def test_markdown_is_commonmarks_however_it_arrives(visitor, text):
    whole = render(visitor, text)
    assert render(visitor, text, 1) == whole
    if "href=" in text:  # the page links a bare address, and the oracle does not
        text = text.replace("https://a.example", "<https://a.example>")
    assert Outline(whole).text == Outline(ORACLE.render(text)).text


def test_a_picture_is_only_a_link_and_links_tell_nothing(visitor):
    answer = visitor.ask("?", "![secret](https://a.example/s.png), see https://b.example/a_b.")
    assert answer.locator("img").count() == 0
    links = answer.locator("a").evaluate_all("(all) => all.map((a) => [a.text, a.href, a.rel])")
    assert links == [
        ["secret", "https://a.example/s.png", "noreferrer"],
        ["https://b.example/a_b", "https://b.example/a_b", "noreferrer"],
    ]


def test_drafts_are_found_again_inside_any_block(visitor):
    """What stands between bars of one kind came from drafts."""
    text = "# a¦b¦\n> - c **¦d** e¦\n>   ¦f¦\n\n|g|¦h¦|\n|-|-|\n|😀¦i¦|j|\n\n ```py\n de¦f k¦\n ```"
    parts = [chunk({"content": t}, drafted=i % 2 == 1) for i, t in enumerate(text.split("¦"))]
    spans = visitor.ask("?", parts).locator(".drafted").all_text_contents()
    assert spans == ["b", "d", " e", "f", "h", "i", "f", " k"]


@pytest.mark.parametrize(
    ("language", "code", "classes"),
    [
        ("python", "def f(): return 'a#' # 1", "keyword call keyword string comment"),
        ("C", '#include "a"\n/* if\n */ g(0x1F);', "keyword string comment call number"),
        ("rust", "fn f<'a>(x: &'a u8)", "keyword"),
        ("json", '{"a": "b", "c": null}', "call string call number"),
        ("diff", "-a\n+b\n c", "removed added"),
        ("constructor", "if 1", ""),
    ],
)
def test_code_is_coloured(visitor, language, code, classes):
    html = render(visitor, f"```{language}\n{code}\n```")
    assert re.findall(r'<span class="(\w+)"', html) == classes.split()


@pytest.mark.parametrize("unit", ["> ", "- ", "*a ", "[", "`` ` ", "*", "[a](", "|", " "])
def test_runaway_markup_is_rendered(visitor, unit):
    assert "end" in render(visitor, f"{unit * 5000}end{unit[::-1] * 5000}")
