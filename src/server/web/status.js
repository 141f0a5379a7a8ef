// Shows the server's model, and how full the context is.

import { fetchProps } from "./api.js";
import { byId } from "./dom.js";
import { allowImages } from "./images.js";
import { askForKey, settings, showDefaults } from "./settings.js";

const DRAFTERS = { off: "no speculative decoding", lookup: "prompt lookup", model: "draft model" };
const count = (number) => number.toLocaleString("en");
let context = 0;
let used = 0;
let retry;

/** `figures` are the latest reply's, if there is one. */
export function showUsage(figures) {
  used = figures ? figures.prompt + figures.tokens : 0;
  showContext();
}

function showContext() {
  byId("usage").textContent =
    context && used ? `${count(used)} of ${count(context)} tokens of context` : "";
}

function showProps(props) {
  const { model_alias, device, draft, default_generation_settings: defaults } = props;
  context = defaults.n_ctx;
  byId("model").textContent = model_alias.split("/").at(-1);
  byId("model").title = model_alias;
  const drafting = DRAFTERS[draft] ?? `${draft} drafter`;
  byId("facts").textContent = `${count(context)} tokens of context · ${device} · ${drafting}`;
  showDefaults(defaults.params, props.chat_template_caps.supports_thinking);
  allowImages(Boolean(props.modalities?.vision));
  showContext();
}

/** Tries again for as long as the server is loading or unreachable. */
export async function connect(mayAsk) {
  clearTimeout(retry);
  try {
    showProps(await fetchProps(settings.key));
  } catch (error) {
    byId("model").textContent =
      { 401: "API key needed", 503: "Loading the model…" }[error.status] ?? error.message;
    if (error.status === 401 && mayAsk) askForKey();
    if (error.status === 0 || error.status >= 500) retry = setTimeout(connect, 1000, mayAsk);
  }
}
