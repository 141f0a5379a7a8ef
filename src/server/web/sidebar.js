// The list of conversations: a column when the window is wide, and a drawer when it is narrow.

import { titleOf } from "./conversation.js";
import { byId, element, iconButton } from "./dom.js";
import { conversations } from "./store.js";

const narrow = matchMedia("(width < 52rem)");

function setToggled(toggled) {
  const drawerOpen = toggled && narrow.matches;
  document.body.classList.toggle("toggled", toggled);
  byId("toggle-sidebar").setAttribute("aria-expanded", toggled === narrow.matches);
  document.querySelector("main").inert = drawerOpen;
  if (drawerOpen) byId("close-sidebar").focus();
}

export function closeDrawer() {
  if (!narrow.matches || !document.body.classList.contains("toggled")) return;
  setToggled(false);
  byId("toggle-sidebar").focus();
}

export function showSidebar(current, open, discard) {
  const newestFirst = [...conversations.values()].sort((a, b) => b.updated - a.updated);
  const rows = newestFirst.map((conversation) => {
    const title = titleOf(conversation);
    const name = element(
      "button",
      { className: "name", dir: "auto", onclick: () => open(conversation) },
      title,
    );
    if (conversation.id === current.id) name.setAttribute("aria-current", "true");
    return element(
      "li",
      {},
      name,
      iconButton("bin", `Delete “${title}”`, () => discard(conversation)),
    );
  });
  byId("conversations").replaceChildren(...rows);
  byId("export").disabled = !rows.length;
}

export function startSidebar() {
  byId("toggle-sidebar").onclick = () => setToggled(!document.body.classList.contains("toggled"));
  byId("close-sidebar").onclick = byId("scrim").onclick = closeDrawer;
  narrow.onchange = () => setToggled(false);
  setToggled(false);
}
