// The settings and their dialog. Each is its field's text, and "" leaves the choice to the server.

import { byId } from "./dom.js";
import { read, write } from "./store.js";

const KEY = "bough.settings";
const VERSION = 1;
const HINT =
  "Empty fields use the model's defaults. Settings and conversations stay in this browser.";

const dialog = byId("settings");
const fields = [...dialog.querySelectorAll("[name]")];
const stored = read(KEY);

export const settings = stored?.version === VERSION ? stored : { version: VERSION };

function apply() {
  document.documentElement.dataset.theme = settings.theme ?? "";
  document.body.classList.toggle("tinted", Boolean(settings.tint));
  byId("tint").setAttribute("aria-pressed", Boolean(settings.tint));
}

function change(name, value) {
  settings[name] = value;
  write(KEY, settings);
  apply();
}

/** What the settings add to a chat request. */
export function requestFields() {
  const numbers = fields.filter(({ type, name }) => type === "number" && settings[name]);
  return {
    ...Object.fromEntries(numbers.map(({ name }) => [name, Number(settings[name])])),
    reasoning_effort: settings.reasoning_effort || undefined,
  };
}

export function showDefaults(sampling, thinks) {
  dialog.querySelector("[name=reasoning_effort]").disabled = !thinks;
  for (const field of fields) field.placeholder = sampling[field.name] ?? field.placeholder;
}

export function openSettings(hint = HINT) {
  for (const field of fields) field.value = settings[field.name] ?? "";
  byId("settings-hint").textContent = hint;
  if (!dialog.open) dialog.showModal();
}

export function askForKey() {
  openSettings(
    settings.key ? "The server did not accept this API key." : "This server needs its API key.",
  );
  dialog.querySelector("[name=key]").select();
}

/** Calls `closed` whenever the dialog closes. */
export function startSettings(closed) {
  dialog.oninput = ({ target }) =>
    target.validity.valid && change(target.name, target.value.trim());
  dialog.onclose = closed;
  byId("open-settings").onclick = () => openSettings();
  byId("tint").onclick = () => change("tint", !settings.tint);
  apply();
}
