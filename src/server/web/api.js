// Requests to the server. URLs are relative, so that the page works under a proxy's path prefix.

/** Throws an Error with the server's message and the `status`, which is 0 if there was no answer. */
async function call(path, key, options = {}) {
  const headers = {
    "Content-Type": "application/json",
    ...(key && { Authorization: `Bearer ${key}` }),
  };
  const response = await fetch(path, { ...options, headers }).catch(() => null);
  if (response?.ok) return response;
  const body = await response?.json().catch(() => null);
  const otherwise = response
    ? `The server answered ${response.status}.`
    : "The server cannot be reached.";
  throw Object.assign(new Error(body?.error?.message ?? otherwise), {
    status: response?.status ?? 0,
  });
}

export async function fetchProps(key) {
  return (await call("props", key)).json();
}

/** Yields the chunks of a streamed chat completion. */
export async function* streamChat(request, key, signal) {
  const body = JSON.stringify({ ...request, stream: true, return_drafted: true });
  const response = await call("v1/chat/completions", key, { method: "POST", body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value } = await reader.read().catch(() => ({}));
    if (value === undefined) throw new Error("The connection to the server was lost.");
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((one) => one.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
