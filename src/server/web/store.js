// Storage in the browser. Each conversation has a key of its own, so that tabs do not undo each
// other's work. One that cannot be read is left where it is.

import { checked } from "./conversation.js";
import { notify } from "./dom.js";

const PREFIX = "bough.conversation.";

export function read(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

export function write(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    notify(
      "Not saved: the browser's storage is full or switched off. Export what you need, then delete some.",
    );
    return false;
  }
}

function storedKeys() {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  } catch {
    return [];
  }
}

/** All conversations, by id. */
export const conversations = new Map();

function load(key) {
  try {
    const conversation = checked(read(key));
    conversations.set(conversation.id, conversation);
  } catch (error) {
    notify(`A stored conversation is not shown: ${error.message}.`);
  }
}

/** Returns false if it could not be stored, and so lasts only until the page closes. */
export function save(conversation) {
  conversations.set(conversation.id, conversation);
  return write(PREFIX + conversation.id, conversation);
}

export function remove({ id }) {
  conversations.delete(id);
  if (storedKeys().length) localStorage.removeItem(PREFIX + id);
}

/** Loads them all, and from then on calls `changed(id)` after another tab's change. */
export function openStore(changed) {
  storedKeys().forEach(load);
  addEventListener("storage", ({ key, newValue }) => {
    if (!key?.startsWith(PREFIX)) return;
    const id = key.slice(PREFIX.length);
    if (newValue) load(key);
    else conversations.delete(id);
    changed(id);
  });
}
