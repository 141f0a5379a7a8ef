// Exports and imports conversations as files.

import { branch, checked, newConversation, titleOf, VERSION } from "./conversation.js";
import { element, notify } from "./dom.js";
import { conversations, save } from "./store.js";

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

export function saveAsMarkdown(conversation) {
  const names = { user: "You", assistant: "Assistant" };
  const turns = branch(conversation).map(({ role, content, images = [] }) => {
    const pictures = images.map((url) => `![](${url})\n\n`).join("");
    return `## ${names[role]}\n\n${pictures}${content.text}\n`;
  });
  const name = titleOf(conversation).replace(/[^\p{L}\p{N}]+/gu, "-");
  download(`${name}.md`, "text/markdown", turns.join("\n"));
}

export function exportAll() {
  const file = { version: VERSION, conversations: [...conversations.values()] };
  download("bough-conversations.json", "application/json", JSON.stringify(file));
}

/** An imported conversation that differs from a stored one with its id is added as a copy. */
export async function importAll(file) {
  let found;
  try {
    const list = JSON.parse(await file.text())?.conversations;
    if (!Array.isArray(list)) throw new Error("it is not an export of Bough's");
    found = list.map(checked);
  } catch (error) {
    return notify(
      `Cannot import ${file.name}: ${error instanceof SyntaxError ? "it is not JSON" : error.message}.`,
    );
  }
  const fresh = found.filter(
    (one) => JSON.stringify(one) !== JSON.stringify(conversations.get(one.id)),
  );
  const kept = fresh.map((one) =>
    save(conversations.has(one.id) ? { ...one, id: newConversation().id } : one),
  );
  if (kept.every(Boolean))
    notify(`Imported ${fresh.length} new conversation${fresh.length === 1 ? "" : "s"}.`);
}
