// Sends a chat request, and fills a message with the streamed reply.

import { streamChat } from "./api.js";
import { branch } from "./conversation.js";
import { askForKey, requestFields, settings } from "./settings.js";

function withImages(text, images) {
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  return text ? [...parts, { type: "text", text }] : parts;
}

/** Reasoning is sent back too: the template may use it, and the prefix cache then depends on it. */
function history(conversation, end) {
  const said = branch(conversation, end).filter(({ content, images }) => content.text || images);
  const messages = said.map(({ role, content, reasoning, images }) => ({
    role,
    content: images ? withImages(content.text, images) : content.text,
    reasoning_content: reasoning.text || undefined,
  }));
  return settings.system ? [{ role: "system", content: settings.system }, ...messages] : messages;
}

function extend(part, text, drafted) {
  if (!text) return;
  const from = part.text.length;
  part.text += text;
  if (!drafted) return;
  if (part.drafted.at(-1)?.[1] === from) part.drafted.at(-1)[1] = part.text.length;
  else part.drafted.push([from, part.text.length]);
}

/** The first token comes from prefill. Each later one took a pass, unless it was a draft token. */
function figuresOf(timings) {
  const later = timings.predicted_n - 1;
  const passes = later - (timings.draft_n_accepted ?? 0);
  return {
    prompt: timings.cache_n + timings.prompt_n,
    cached: timings.cache_n,
    tokens: timings.predicted_n,
    perSecond: timings.predicted_per_second,
    perPass: passes > 0 ? later / passes : 1,
  };
}

/** Calls `grew` after each chunk. It never throws: the message says how it ended. */
export async function fillReply(conversation, message, signal, grew) {
  const request = { ...requestFields(), messages: history(conversation, message.parent) };
  const asked = performance.now();
  let firstSeconds;
  message.finish = "interrupted";
  try {
    for await (const { choices, drafted, timings } of streamChat(request, settings.key, signal)) {
      const { delta, finish_reason } = choices[0];
      extend(message.reasoning, delta.reasoning_content, drafted);
      extend(message.content, delta.content, drafted);
      if (delta.reasoning_content || delta.content || timings)
        firstSeconds ??= (performance.now() - asked) / 1000;
      if (timings) message.figures = { firstSeconds, ...figuresOf(timings) };
      message.finish = finish_reason ?? message.finish;
      grew();
    }
  } catch (error) {
    if (!signal.aborted) message.error = error.message;
    if (error.status === 401) askForKey();
  }
}
