// One message on the screen. `actions` has edit(text), regenerate() and choose(version), and is
// null while a reply is being written.

import { copyButton, element, iconButton } from "./dom.js";
import { fitHeight, makeEditor } from "./editor.js";
import { picture } from "./images.js";
import { showMarkdown } from "./markdown.js";

const REMARKS = new Map([
  ["interrupted", "Stopped."],
  ["length", "Cut short by the token limit or a full context."],
]);

function versionSwitch(message, versions, actions) {
  if (versions.length < 2) return null;
  const at = versions.indexOf(message);
  const step = (name, label, other) =>
    iconButton(name, label, () => actions.choose(other), !other || !actions);
  return element(
    "span",
    { className: "versions" },
    step("left", "Previous version", versions[at - 1]),
    `${at + 1}/${versions.length}`,
    step("right", "Next version", versions[at + 1]),
  );
}

function renderFigures({
  perSecond = 0,
  firstSeconds = 0,
  cached = 0,
  prompt = 0,
  perPass = 1,
  tokens,
}) {
  const figure = (value, unit, title) =>
    element("span", { title }, element("b", {}, value), ` ${unit}`);
  return element(
    "span",
    { className: "figures" },
    figure(perSecond.toFixed(1), "tokens/s", `${tokens} tokens`),
    figure(`${firstSeconds.toFixed(2)} s`, "to first token", "From sending the message"),
    figure(`${cached}/${prompt}`, "cached", "Prompt tokens taken from the prefix cache"),
    figure(perPass.toFixed(2), "tokens per pass", "Above 1 when draft tokens are accepted"),
  );
}

export class UserView {
  root = element("article", { className: "user", "aria-label": "You" });

  constructor(message) {
    this.message = message;
    const images = message.images ?? [];
    this.pictures = element("div", { className: "pictures" }, images.map(picture));
  }

  show(versions, actions) {
    const { text } = this.message.content;
    this.edit = () => this.showEditor(versions, actions);
    this.root.replaceChildren(
      this.pictures,
      element("div", { className: "bubble", dir: "auto", hidden: !text.trim() }, text),
      element(
        "footer",
        {},
        copyButton("Copy message", text),
        iconButton("edit", "Edit", this.edit, !actions),
        versionSwitch(this.message, versions, actions),
      ),
    );
  }

  showEditor(versions, actions) {
    const area = element("textarea", {
      value: this.message.content.text,
      dir: "auto",
      "aria-label": "Edited message",
    });
    const cancel = () => {
      this.show(versions, actions);
      this.root.querySelector("[title=Edit]").focus();
    };
    const onsubmit = (event) => {
      event.preventDefault();
      if (area.value.trim() || this.message.images) actions.edit(area.value);
    };
    const buttons = element(
      "div",
      { className: "row" },
      element("button", { type: "button", onclick: cancel }, "Cancel"),
      element("button", { className: "primary" }, "Send"),
    );
    const onkeydown = (event) => {
      if (event.key === "Escape") cancel();
    };
    const form = element("form", { onsubmit, onkeydown }, area, buttons);
    this.root.replaceChildren(this.pictures, form);
    makeEditor(area);
    fitHeight(area);
    area.focus();
  }
}

export class ReplyView {
  summary = element("summary");
  thoughts = element("div", { className: "prose", dir: "auto" });
  folded = element("details", {}, this.summary, this.thoughts);
  answer = element("div", { className: "prose answer", dir: "auto" });
  ending = element("div");
  root = element(
    "article",
    { className: "reply", "aria-label": "Assistant" },
    this.folded,
    this.answer,
    this.ending,
  );

  constructor(message) {
    this.message = message;
  }

  showText() {
    const writing = this.root.getAttribute("aria-busy") === "true";
    const { content, reasoning } = this.message;
    this.folded.hidden = !reasoning.text.trim();
    this.summary.textContent = writing && !content.text ? "Thinking…" : "Reasoning";
    showMarkdown(this.thoughts, reasoning.text, reasoning.drafted);
    showMarkdown(this.answer, content.text, content.drafted);
  }

  show(versions, actions, writing) {
    const { content, error, finish, figures } = this.message;
    this.root.setAttribute("aria-busy", writing);
    this.showText();
    if (writing) return this.ending.replaceChildren(element("footer"));
    const remark = error ?? REMARKS.get(finish);
    this.ending.replaceChildren(
      element("p", { className: error ? "failure" : "remark", hidden: !remark }, remark),
      element(
        "footer",
        {},
        copyButton("Copy reply", content.text),
        iconButton("again", "Regenerate", () => actions.regenerate(), !actions),
        versionSwitch(this.message, versions, actions),
        figures && renderFigures(figures),
      ),
    );
  }
}
