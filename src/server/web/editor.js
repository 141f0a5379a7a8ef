// A text area for a message: it grows with its text, and Enter submits its form.

export function fitHeight(area) {
  area.style.height = "0";
  area.style.height = `${area.scrollHeight + area.offsetHeight - area.clientHeight}px`;
}

/** A touch keyboard has no Shift+Enter, so there Enter starts a line. */
export function makeEditor(area) {
  area.addEventListener("input", () => fitHeight(area));
  area.addEventListener("keydown", (event) => {
    const touch = matchMedia("(pointer: coarse)").matches;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || touch) return;
    event.preventDefault();
    area.form.requestSubmit();
  });
}
