// A conversation is a tree, so that editing and regenerating lose nothing:
//   {version, id, updated, leaf, messages: [{parent, role, content, reasoning}]}
// `parent` is an earlier message's index, or -1, and `leaf` ends the branch that is shown.
// `content` and `reasoning` are {text, drafted: [[from, to]]}. A reply also has `finish`, and
// perhaps `error` and `figures`. A user's message may have `images`, which are data URLs.
// Version 1 is the same without images, so reading it only raises the number.

export const VERSION = 2;

export function newConversation() {
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  return { version: VERSION, id, updated: 0, leaf: -1, messages: [] };
}

export function addMessage(conversation, parent, role, text, images = []) {
  const message = {
    parent,
    role,
    content: { text, drafted: [] },
    reasoning: { text: "", drafted: [] },
  };
  if (images.length) message.images = images;
  conversation.leaf = conversation.messages.push(message) - 1;
  conversation.updated = Date.now();
  return message;
}

/** The messages from the first to the one at `end`. */
export function branch({ messages, leaf }, end = leaf) {
  const path = [];
  for (let at = end; at >= 0; at = messages[at].parent) path.push(messages[at]);
  return path.reverse();
}

export const versionsOf = ({ messages }, message) =>
  messages.filter((other) => other.parent === message.parent);

/** Shows the message, and the newest branch below it. */
export function choose(conversation, message) {
  const below = new Set([conversation.messages.indexOf(message)]);
  conversation.messages.forEach(({ parent }, at) => {
    if (below.has(parent)) below.add(at);
  });
  conversation.leaf = [...below].at(-1);
}

export function titleOf(conversation) {
  const [first] = branch(conversation);
  const words = first?.content.text.slice(0, 200).trim().replace(/\s+/g, " ");
  return [...(words || (first?.images ? "Image" : "New chat"))].slice(0, 60).join("");
}

const isIndex = (value, end) => Number.isInteger(value) && value >= -1 && value < end;
const isRange = (range) => Array.isArray(range) && range.every(Number.isInteger);
const isPart = (part) =>
  typeof part?.text === "string" && Array.isArray(part.drafted) && part.drafted.every(isRange);
const isImage = (url) => typeof url === "string" && /^data:image\/\w+;base64,[\w+/]*=*$/.test(url);

function isMessage(message, at) {
  return (
    isIndex(message?.parent, at) &&
    ["user", "assistant"].includes(message.role) &&
    [message.content, message.reasoning].every(isPart) &&
    (message.images === undefined ||
      (Array.isArray(message.images) && message.images.every(isImage))) &&
    Object.values(message.figures ?? {}).every(Number.isFinite)
  );
}

/** Validates a conversation from storage or a file and returns it, or throws the reason. */
export function checked(value) {
  if (value?.version > VERSION) throw new Error("it was saved by a newer version of Bough");
  const sound =
    [1, VERSION].includes(value?.version) &&
    typeof value.id === "string" &&
    Number.isFinite(value.updated) &&
    Array.isArray(value.messages) &&
    value.messages.every(isMessage) &&
    isIndex(value.leaf, value.messages.length);
  if (!sound) throw new Error("it is not a conversation of Bough's");
  return { ...value, version: VERSION };
}
