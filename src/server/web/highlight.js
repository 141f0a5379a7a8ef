// Syntax highlighting, with a pattern per family of languages. A group's name is its CSS class.

const raw = String.raw;
const quoted = (quote) => raw`${quote}(?:\\.|[^${quote}\\\n])*${quote}?`;
const between = (open, close) => `${open}[^]*?(?:${close}|(?![^]))`;
const SLASHES = `//.*|${between(raw`/\*`, raw`\*/`)}`;
const HASH = raw`(?<!\S)#.*`;
const STRINGS = `${quoted('"')}|(?<!\\w)${quoted("'")}`;
const NUMBER = raw`\b\d[\w.]*|\b(?:[Tt]rue|[Ff]alse|None|null|NULL|nullptr|nil|undefined)\b`;

const C_WORDS = `auto bool break case catch char class const continue default do double else enum extern
  float for goto if import int long namespace new private protected public return short sizeof static
  struct switch this throw try typedef union unsigned using virtual void while`;

function family(comment, string, keywords, flags = "") {
  const keyword = raw`\b(?:${keywords.split(/\s+/).join("|")})\b|^#[a-z]+`;
  const groups = { comment, string, keyword, number: NUMBER, call: raw`\b\w+(?=\()` };
  const parts = Object.entries(groups).map(([name, pattern]) => `(?<${name}>${pattern})`);
  return new RegExp(parts.join("|"), `gm${flags}`);
}

const FAMILIES = {
  "c h cpp c++ cuda cs csharp java kotlin swift dart scala php": family(
    SLASHES,
    STRINGS,
    `${C_WORDS} extends final fun func function implements interface let override package template val var`,
  ),
  "js jsx javascript ts tsx typescript": family(
    SLASHES,
    `${STRINGS}|${between("`", "`")}`,
    `as async await break case catch class const continue default delete do else export extends finally
    for from function if import in instanceof interface let new of return static switch this throw try
    type typeof var while yield`,
  ),
  "rs rust go zig": family(
    SLASHES,
    raw`${quoted('"')}|'\\?.'`,
    `as async await break case const continue defer dyn else enum fn for func go if impl import in interface
    let loop match mod mut package pub range return select self struct switch trait type use var where while`,
  ),
  "py python rb ruby": family(
    "#.*",
    `${between('"""', '"""')}|${between("'''", "'''")}|${quoted('"')}|${quoted("'")}`,
    `and as assert async await break class continue def del elif else elsif end except finally for from
    global if import in is lambda not or pass raise return try while with yield`,
  ),
  "sh bash zsh shell console dockerfile makefile": family(
    HASH,
    STRINGS,
    "case do done elif else esac export fi for function if in local return then while FROM RUN COPY CMD",
  ),
  sql: family(
    "--.*",
    STRINGS,
    `and as asc by create delete desc distinct from group having in inner insert into join key left limit
    not on or order primary select set table union update values where with`,
    "i",
  ),
  "json jsonc yaml yml toml ini": new RegExp(
    raw`(?<comment>${HASH})|(?<call>"[^"\n]*"(?=:)|(?<![\w-])[\w-]+(?=:\s| ?=))|(?<string>${STRINGS})|(?<number>${NUMBER})`,
    "g",
  ),
  "css scss": new RegExp(
    raw`(?<comment>${SLASHES})|(?<string>${STRINGS})|(?<call>(?<![\w-])[\w-]+(?=:\s))|(?<number>#?\b\d[\w.%]*)`,
    "g",
  ),
  "html xml svg vue": new RegExp(
    raw`(?<comment>${between("<!--", "-->")})|(?<keyword></?[\w:!-]+|/?>)|(?<string>(?<==)(?:${STRINGS}))`,
    "g",
  ),
  "diff patch": /(?<comment>^@@.*)|(?<added>^\+.*)|(?<removed>^-.*)/gm,
};

/** Ranges {from, to, className} that cover the code. Plain ones have no class. */
export function highlight(code, language) {
  const names = Object.keys(FAMILIES).find((key) =>
    key.split(" ").includes(language.toLowerCase()),
  );
  const ranges = [];
  let from = 0;
  for (const { 0: token, index, groups } of names ? code.matchAll(FAMILIES[names]) : []) {
    const className = Object.keys(groups).find((name) => groups[name]);
    ranges.push({ from, to: index }, { from: index, to: index + token.length, className });
    from = index + token.length;
  }
  return [...ranges, { from, to: code.length }];
}
