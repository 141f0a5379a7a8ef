// Parses inline Markdown in one pass. A node is a range {from, to} of the text, or
// {tag, children} and perhaps an `href`.

const MAX_OPEN = 32;
const TOKEN =
  /\\[!-/:-@[-`{-~]|`+|\*+|_+|~+|!?\[|\]\(((?:[^\s()]|\([^\s()]*\)){0,2000})(?: "[^"]{0,200}")?\)|\]|\n|<https?:\/\/[^\s<>]+>|\bhttps?:\/\/[^\s<>`]*[\w/=]/g;

const isSpace = (character) => /\s/.test(character ?? " ");
const isWord = (character) => /[\p{L}\p{N}]/u.test(character ?? "");

/** CommonMark's flanking, except that Chinese and Japanese, having no spaces, count as a boundary. */
function leans(inner, outer) {
  return !isSpace(inner) && (isWord(inner) || !isWord(outer) || outer >= "\u2e80");
}

class Parser {
  nodes = [];
  open = []; // marks that may yet be closed: their nodes, innermost last
  unclosed = new Set(); // lengths of backtick runs that never come again

  constructor(text) {
    this.text = text;
  }

  addOpener(from, to, mark) {
    const node = { from, to, mark, index: this.nodes.length };
    this.nodes.push(node);
    if (this.open.push(node) > MAX_OPEN) this.open.shift();
  }

  /** Puts all that follows an opener into a new node. */
  wrap(opener, properties) {
    this.open.length = this.open.indexOf(opener) + 1;
    this.nodes.push({ ...properties, children: this.nodes.splice(opener.index + 1) });
  }

  emphasis(start, to) {
    const { text } = this;
    const [mark, before, after] = [text[start], text[start - 1], text[to]];
    const usable = mark === "~" ? to - start === 2 : to - start <= 3;
    const closes = usable && leans(before, after) && !(mark === "_" && isWord(after));
    const opens = usable && leans(after, before) && !(mark === "_" && isWord(before));
    let from = start;
    while (closes && from < to) {
      // Within a word, `**` does not close `*`, nor the other way round.
      const fits = (node) =>
        node.mark === mark && !(opens && node.to - node.from + to - start === 3);
      const opener = this.open.findLast(fits);
      if (!opener) break;
      const used = Math.min(2, opener.to - opener.from, to - from);
      this.wrap(opener, { tag: mark === "~" ? "s" : used === 2 ? "strong" : "em" });
      opener.to -= used;
      from += used;
      if (opener.to === opener.from) this.open.pop();
    }
    if (opens && from < to) this.addOpener(from, to, mark);
    else this.nodes.push({ from, to });
  }

  /** Parses a code span, and returns the index at which to continue. */
  code(from, to) {
    const closing = new RegExp(`(?<!\`)\`{${to - from}}(?!\`)`, "g");
    closing.lastIndex = to;
    const end = this.unclosed.has(to - from) ? undefined : closing.exec(this.text)?.index;
    if (end === undefined) {
      this.unclosed.add(to - from);
      this.nodes.push({ from, to });
      return to;
    }
    const pad = Number(end - to > 2 && this.text[to] === " " && this.text[end - 1] === " ");
    this.nodes.push({ tag: "code", children: [{ from: to + pad, to: end - pad }] });
    return closing.lastIndex;
  }

  /** An image becomes a link too: fetching it would tell its host what the model wrote. */
  closeBracket(from, to, href) {
    const opener = this.open.findLast((node) => node.mark === "[");
    if (opener && /^(https?:\/\/|mailto:)/i.test(href ?? "")) {
      this.wrap(opener, { tag: "a", href });
      opener.to = opener.from;
      this.open = this.open.filter((node) => node.mark !== "[");
      return to;
    }
    this.open = this.open.filter((node) => node !== opener);
    this.nodes.push({ from, to: from + 1 });
    return from + 1;
  }

  /** A bare address. Inside brackets it may be a link's label, and stays text. */
  address(from, end) {
    const inLabel = this.open.some((node) => node.mark === "[");
    const to = inLabel ? from + "http".length : end;
    const range = { from, to };
    this.nodes.push(
      inLabel ? range : { tag: "a", href: this.text.slice(from, to), children: [range] },
    );
    return to;
  }

  /** Consumes the token, and returns the index at which to continue. */
  take({ 0: token, 1: href, index: from }) {
    const to = from + token.length;
    if (token[0] === "`") return this.code(from, to);
    if (token[0] === "]") return this.closeBracket(from, to, href);
    if (token[0] === "h") return this.address(from, to);
    if (token[0] === "\\") this.nodes.push({ from: from + 1, to });
    else if (token[0] === "<") this.address(from + 1, to - 1);
    else if (token === "\n") this.nodes.push({ tag: "br", children: [] });
    else if (token.endsWith("[")) this.addOpener(from, to, "[");
    else this.emphasis(from, to);
    return to;
  }
}

export function parseInline(text) {
  const parser = new Parser(text);
  for (let at = 0; at < text.length; ) {
    TOKEN.lastIndex = at;
    const match = TOKEN.exec(text);
    parser.nodes.push({ from: at, to: match?.index ?? text.length });
    at = match ? parser.take(match) : text.length;
  }
  return parser.nodes;
}
