// Renders Markdown as elements, with the text of accepted draft tokens in spans of its own.

import { parseBlocks } from "./blocks.js";
import { copyButton, element } from "./dom.js";
import { highlight } from "./highlight.js";
import { parseInline } from "./inline.js";

/** Joins lines into {text, drafted}. Like `flags`, `drafted` has a number for each character. */
function join(lines, flags) {
  const text = lines.map((line) => line.text).join("\n");
  const drafted = new Uint8Array(text.length + 1);
  let at = 0;
  for (const line of lines) {
    drafted.set(flags.subarray(line.start, line.start + line.text.length), at);
    at += line.text.length + 1;
  }
  return { text, drafted };
}

function paint({ text, drafted }, { from, to }) {
  const parts = [];
  for (let start = from, end = from; start < to; start = end) {
    while (end < to && drafted[end] === drafted[start]) end++;
    const run = text.slice(start, end);
    parts.push(drafted[start] ? element("span", { className: "drafted" }, run) : run);
  }
  return parts;
}

function renderNodes(source, nodes) {
  return nodes.flatMap((node) => {
    if (!node.tag) return paint(source, node);
    const link = node.href && {
      href: node.href,
      title: node.href,
      target: "_blank",
      rel: "noreferrer",
    };
    return element(node.tag, link, renderNodes(source, node.children));
  });
}

function renderInline(lines, flags) {
  const source = join(lines, flags);
  return renderNodes(source, parseInline(source.text));
}

function renderCode({ lines, language }, flags) {
  const source = join(lines, flags);
  const parts = highlight(source.text, language).flatMap(({ className, ...range }) =>
    className ? element("span", { className }, paint(source, range)) : paint(source, range),
  );
  const caption = element(
    "figcaption",
    {},
    language || "text",
    copyButton("Copy code", source.text),
  );
  return element("figure", {}, caption, element("pre", {}, element("code", {}, parts)));
}

function renderTable({ columns, rows }, flags) {
  const row = (tag, cells) =>
    element(
      "tr",
      {},
      columns.map((align, i) =>
        element(tag, align ? { align } : {}, renderInline(cells.slice(i, i + 1), flags)),
      ),
    );
  const head = element("thead", {}, row("th", rows[0]));
  const body = element(
    "tbody",
    {},
    rows.slice(1).map((cells) => row("td", cells)),
  );
  return element("div", { className: "table" }, element("table", {}, head, body));
}

function renderBlock(block, flags) {
  const { kind } = block;
  const all = (blocks) => blocks.map((inner) => renderBlock(inner, flags));
  if (kind === "code") return renderCode(block, flags);
  if (kind === "table") return renderTable(block, flags);
  if (kind === "blockquote") return element(kind, {}, all(block.blocks));
  if (!block.items) return element(kind, {}, renderInline(block.lines, flags));
  const items = block.items.map((blocks) => element("li", {}, all(blocks)));
  return element(kind, kind === "ol" ? { start: block.first } : {}, items);
}

const sources = new WeakMap(); // of each block's element

/** Makes `parent` show a text that may have grown. Blocks that have not changed keep their
 * elements, and so the reader's selection. `drafted` lists [from, to] ranges of the text. */
export function showMarkdown(parent, text, drafted) {
  const flags = new Uint8Array(text.length);
  for (const [from, to] of drafted) flags.fill(1, from, to);
  const shown = [...parent.children];
  const blocks = parseBlocks(text);
  blocks.forEach((block, i) => {
    const source = text.slice(block.from, block.to);
    if (sources.get(shown[i]) === source) return;
    const made = renderBlock(block, flags);
    sources.set(made, source);
    if (shown[i]) shown[i].replaceWith(made);
    else parent.append(made);
  });
  for (const extra of shown.slice(blocks.length)) extra.remove();
}
