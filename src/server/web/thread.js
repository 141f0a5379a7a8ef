// The branch of messages on the screen, which follows a growing reply unless the reader has scrolled up.

import { branch, versionsOf } from "./conversation.js";
import { byId } from "./dom.js";
import { ReplyView, UserView } from "./message.js";

const scroller = byId("scroller");
let views = new Map(); // by message, in order
let drawing = 0;
let pauseMs = 0;

function keepingTheEnd(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  change();
  if (atEnd) scrollToEnd();
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

/** `writing` is the reply that is under way, if any. */
export function showThread(conversation, writing, actionsFor) {
  const viewOf = (message) =>
    views.get(message) ?? new (message.role === "user" ? UserView : ReplyView)(message);
  views = new Map(branch(conversation).map((message) => [message, viewOf(message)]));
  keepingTheEnd(() => {
    const thread = byId("thread");
    const roots = [...views.values()].map((view) => view.root);
    for (const old of [...thread.children]) if (!roots.includes(old)) old.remove();
    thread.append(...roots.slice(thread.children.length));
    for (const [message, view] of views) {
      view.show(
        versionsOf(conversation, message),
        writing ? null : actionsFor(message),
        message === writing,
      );
    }
    byId("welcome").hidden = views.size > 0;
  });
}

/** The model may be using the same cores, so drawing gets at most a tenth of the time. */
export function showGrowth(message) {
  const view = views.get(message);
  if (!view || drawing) return;
  drawing = setTimeout(() => {
    const start = performance.now();
    keepingTheEnd(() => view.showText());
    pauseMs = Math.max(40, 9 * (performance.now() - start));
    drawing = 0;
  }, pauseMs);
}

export function focusVersions(message) {
  views.get(message).root.querySelector(".versions :enabled").focus();
}

export function editLast() {
  [...views.values()].findLast((view) => view instanceof UserView)?.edit();
}
