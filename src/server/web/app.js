// The page's state, and what each control does to it. The URL's fragment names the conversation.

import { addMessage, branch, choose, newConversation, titleOf } from "./conversation.js";
import { byId, notify } from "./dom.js";
import { fitHeight, makeEditor } from "./editor.js";
import { exportAll, importAll, saveAsMarkdown } from "./files.js";
import { startImages, takeImages } from "./images.js";
import { fillReply } from "./reply.js";
import { startSettings } from "./settings.js";
import { closeDrawer, showSidebar, startSidebar } from "./sidebar.js";
import { connect, showUsage } from "./status.js";
import { conversations, openStore, remove, save } from "./store.js";
import { editLast, focusVersions, scrollToEnd, showGrowth, showThread } from "./thread.js";

const area = byId("prompt");
const underWay = new Map(); // by conversation id: {conversation, message, stopper}
let current;

function show() {
  const writing = underWay.get(current.id)?.message;
  const started = current.messages.length > 0;
  showThread(current, writing, actionsFor);
  showSidebar(current, open, discard);
  showUsage(branch(current).findLast((message) => message.figures)?.figures);
  byId("send").hidden = Boolean(writing);
  byId("stop").hidden = !writing;
  byId("save").hidden = !started;
  document.title = started ? `${titleOf(current)} · Bough` : "Bough";
  history.replaceState(null, "", started ? `#${current.id}` : location.pathname);
}

/** On a phone, focus would bring up the keyboard. */
function focusComposer() {
  if (!matchMedia("(pointer: coarse)").matches) area.focus();
}

function open(conversation = newConversation()) {
  current = conversation;
  closeDrawer();
  show();
  scrollToEnd();
  focusComposer();
}

const stop = (conversation) => underWay.get(conversation.id)?.stopper.abort();

function discard(conversation) {
  stop(conversation);
  remove(conversation);
  open(conversation === current ? undefined : current);
  notify("Conversation deleted.", () => {
    save(conversation);
    open(conversation);
  });
}

/** Answers the message at `parent`. The reply goes on if another conversation is opened. */
async function answer(parent) {
  const conversation = current;
  const message = addMessage(conversation, parent, "assistant", "");
  const stopper = new AbortController();
  const filled = fillReply(conversation, message, stopper.signal, () => showGrowth(message));
  underWay.set(conversation.id, { conversation, message, stopper });
  save(conversation);
  open(conversation);
  await filled;
  underWay.delete(conversation.id);
  if (conversations.has(conversation.id)) save(conversation);
  if (conversation !== current) return;
  show();
  byId("announcer").textContent = message.error ?? message.content.text;
}

function say(parent, text, images) {
  addMessage(current, parent, "user", text, images);
  answer(current.leaf);
}

function actionsFor({ parent, images }) {
  return {
    edit: (text) => say(parent, text, images),
    regenerate: () => answer(parent),
    choose(version) {
      choose(current, version);
      save(current);
      show();
      focusVersions(version);
    },
  };
}

async function submit(event) {
  event.preventDefault();
  if (underWay.has(current.id)) return;
  const images = await takeImages();
  if (!area.value.trim() && !images.length) return;
  say(current.leaf, area.value, images);
  area.value = "";
  fitHeight(area);
}

function onKey(event) {
  if (byId("settings").open || event.isComposing) return;
  if (event.key === "Escape") {
    closeDrawer();
    stop(current);
  } else if (
    event.key.toLowerCase() === "o" &&
    event.shiftKey &&
    (event.ctrlKey || event.metaKey)
  ) {
    event.preventDefault();
    open();
  } else if (
    event.key === "ArrowUp" &&
    event.target === area &&
    !area.value &&
    !underWay.has(current.id)
  ) {
    event.preventDefault();
    editLast();
  }
}

/** Applies another tab's change, unless this tab is generating a reply in that conversation. */
function onOtherTab(id) {
  if (underWay.has(id)) conversations.set(id, underWay.get(id).conversation);
  else if (id === current.id) current = conversations.get(id) ?? newConversation();
  if (id === current.id || !current.messages.length) show();
  else showSidebar(current, open, discard);
}

async function onImport({ target }) {
  for (const file of target.files) await importAll(file);
  target.value = "";
  open(current);
}

byId("composer").onsubmit = submit;
byId("stop").onclick = () => {
  stop(current);
  focusComposer();
};
byId("new").onclick = () => open();
byId("save").onclick = () => saveAsMarkdown(current);
byId("export").onclick = exportAll;
byId("import").onclick = () => byId("import-file").click();
byId("import-file").onchange = onImport;
for (const starter of byId("starters").children)
  starter.onclick = () => say(-1, starter.textContent);
addEventListener("keydown", onKey);
addEventListener("pagehide", () => {
  for (const { conversation } of underWay.values()) save(conversation);
});

makeEditor(area);
startImages();
startSidebar();
startSettings(() => connect(false));
openStore(onOtherTab);
open(conversations.get(location.hash.slice(1)));
connect(true);
