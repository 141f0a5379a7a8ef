// Parses Markdown's blocks: CommonMark's, with tables and without HTML or link definitions.
// A line is {text, start}, where `start` is its offset in the reply, to highlight draft tokens.

const MAX_DEPTH = 16;
const FENCE = /^( {0,3})(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)/;
const HEADING = /^ {0,3}(#{1,6})(?:[ \t]+|$)/;
const RULE = /^ {0,3}([-*_])(?:[ \t]*\1){2,}[ \t]*$/;
const UNDERLINE = /^ {0,3}(=+|-{2,})\s*$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)])(?: {1,4}|\t|$)/;

const isBlank = (line) => !line.text.trim();
const indentOf = (line) => /^[ \t]*/.exec(line.text)[0].replaceAll("\t", "    ").length;
const cut = (line, from, to) => ({ text: line.text.slice(from, to), start: line.start + from });
const trim = (line) =>
  cut(line, line.text.length - line.text.trimStart().length, line.text.trimEnd().length);

function outdent(line, columns) {
  let at = 0;
  for (let left = columns; left > 0 && /[ \t]/.test(line.text[at] ?? ""); at++) {
    left -= line.text[at] === "\t" ? 4 : 1;
  }
  return cut(line, at);
}

/** The index of the first line from `from` on that fails the test. */
function skip(lines, from, test) {
  let at = from;
  while (at < lines.length && test(lines[at], at)) at++;
  return at;
}

// Each parser returns the block that starts at lines[at], with the index of its `end`, or nothing.

function fenced(lines, at) {
  const [, indent, fence, language] = FENCE.exec(lines[at].text) ?? [];
  if (!fence) return;
  const closing = new RegExp(`^ {0,3}${fence[0]}{${fence.length},}\\s*$`);
  const end = skip(lines, at + 1, (line) => !closing.test(line.text));
  const body = lines.slice(at + 1, end).map((line) => outdent(line, indent.length));
  return { kind: "code", language, lines: body, end: Math.min(end + 1, lines.length) };
}

function indented(lines, at) {
  if (indentOf(lines[at]) < 4) return;
  let end = skip(lines, at, (line) => isBlank(line) || indentOf(line) >= 4);
  while (isBlank(lines[end - 1])) end--;
  return {
    kind: "code",
    language: "",
    lines: lines.slice(at, end).map((line) => outdent(line, 4)),
    end,
  };
}

function heading(lines, at) {
  const [marker, hashes] = HEADING.exec(lines[at].text) ?? [];
  if (!marker) return;
  const line = trim(cut(lines[at], marker.length));
  const text = trim(cut(line, 0, / #+$/.exec(line.text)?.index));
  return { kind: `h${hashes.length}`, lines: [text], end: at + 1 };
}

const rule = (lines, at) => RULE.test(lines[at].text) && { kind: "hr", lines: [], end: at + 1 };

function quote(lines, at, depth) {
  if (depth >= MAX_DEPTH || !QUOTE.test(lines[at].text)) return;
  const end = skip(lines, at, (line, i) => QUOTE.test(line.text) || continuesParagraph(lines, i));
  const inner = lines
    .slice(at, end)
    .map((line) => cut(line, QUOTE.exec(line.text)?.[0].length ?? 0));
  return { kind: "blockquote", blocks: readBlocks(inner, depth + 1), end };
}

/** Models often indent a list item by two spaces whatever the marker's width, so two is enough. */
function item(lines, at, depth) {
  const [marker, indent] = ITEM.exec(lines[at].text);
  const belongs = (line, i) =>
    isBlank(line) ||
    indentOf(line) >= indent.length + 2 ||
    (!isBlank(lines[i - 1]) && continuesParagraph(lines, i));
  const end = skip(lines, at + 1, belongs);
  const rest = lines.slice(at + 1, end).map((line) => outdent(line, marker.length));
  return { blocks: readBlocks([cut(lines[at], marker.length), ...rest], depth + 1), end };
}

function list(lines, at, depth) {
  const kindAt = (i) => {
    const match = i < lines.length && !RULE.test(lines[i].text) && ITEM.exec(lines[i].text);
    return match && (match[2] ? "ol" : "ul");
  };
  const kind = depth < MAX_DEPTH && kindAt(at);
  if (!kind) return;
  const block = { kind, first: Number(ITEM.exec(lines[at].text)[2]), items: [], end: at };
  while (kindAt(block.end) === kind) {
    const { blocks, end } = item(lines, block.end, depth);
    block.items.push(blocks);
    block.end = end;
  }
  return block;
}

function cellsOf(line) {
  const row = trim(line);
  const bars = [...row.text.matchAll(/(?<!\\)\|/g)].map((match) => match.index);
  if (bars[0] !== 0) bars.unshift(-1);
  if (bars.at(-1) !== row.text.length - 1) bars.push(row.text.length);
  return bars.slice(1).map((bar, i) => trim(cut(row, bars[i] + 1, bar)));
}

/** Each column's alignment, if a table starts here. */
function columnsAt(lines, at) {
  if (!lines[at].text.includes("|") || !lines[at + 1]?.text.includes("|")) return;
  const marks = cellsOf(lines[at + 1]).map((cell) => /^(:?)-+(:?)$/.exec(cell.text));
  if (!marks.length || !marks.every(Boolean) || marks.length !== cellsOf(lines[at]).length) return;
  return marks.map(([, left, right]) =>
    left && right ? "center" : (left && "left") || (right && "right"),
  );
}

function table(lines, at) {
  const columns = columnsAt(lines, at);
  if (!columns) return;
  const end = skip(lines, at + 2, (_, i) => continuesParagraph(lines, i));
  return {
    kind: "table",
    columns,
    rows: [lines[at], ...lines.slice(at + 2, end)].map(cellsOf),
    end,
  };
}

function continuesParagraph(lines, at) {
  const starts = [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(lines[at].text));
  return !isBlank(lines[at]) && !starts && !columnsAt(lines, at);
}

function paragraph(lines, at) {
  const end = skip(
    lines,
    at + 1,
    (line, i) => continuesParagraph(lines, i) && !UNDERLINE.test(line.text),
  );
  const underline = UNDERLINE.exec(lines[end]?.text ?? "")?.[1][0];
  const kind = { "=": "h1", "-": "h2" }[underline] ?? "p";
  return { kind, lines: lines.slice(at, end).map(trim), end: underline ? end + 1 : end };
}

function readBlocks(lines, depth) {
  const blocks = [];
  for (let at = skip(lines, 0, isBlank); at < lines.length; ) {
    let block;
    for (const read of [indented, fenced, heading, rule, quote, list, table, paragraph]) {
      block ||= read(lines, at, depth);
    }
    const last = lines[block.end - 1];
    blocks.push({ ...block, from: lines[at].start, to: last.start + last.text.length });
    at = skip(lines, block.end, isBlank);
  }
  return blocks;
}

/** Each block has its `kind`, and the `from` and `to` of its source. */
export function parseBlocks(text) {
  let start = 0;
  const lines = text.split("\n").map((line) => {
    start += line.length + 1;
    return { text: line.replace(/\r$/, ""), start: start - line.length - 1 };
  });
  return readBlocks(lines, 0);
}
