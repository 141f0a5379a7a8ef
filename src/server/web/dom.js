// Helpers that build DOM elements. Strings only ever become text nodes, never HTML.

export const byId = (id) => document.getElementById(id);

/** A property with a dash is an attribute. Children that are false, null or "" are left out. */
export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.includes("-")) made.setAttribute(name, value);
    else made[name] = value;
  }
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

export function icon(name) {
  const [svg, use] = ["svg", "use"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("aria-hidden", "true");
  use.setAttribute("href", `page/icons.svg#${name}`);
  svg.append(use);
  return svg;
}

export function iconButton(name, label, onclick, disabled = false) {
  const properties = { type: "button", className: "icon", title: label, "aria-label": label };
  return element("button", { ...properties, onclick, disabled }, icon(name));
}

/** Browsers offer navigator.clipboard only over HTTPS and on localhost. */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true });
  document.execCommand("copy");
}

export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    await copy(text);
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), 1500);
  });
  return button;
}

let noticeTimer;

/** Shows a notice for a while, with an Undo button if `undo` is given. */
export function notify(text, undo) {
  const notice = byId("notice");
  const clear = () => notice.replaceChildren();
  const onclick = () => {
    clear();
    undo();
  };
  notice.replaceChildren(text);
  if (undo) notice.append(element("button", { type: "button", onclick }, "Undo"));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(clear, 10000);
}
