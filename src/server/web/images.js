// The images that wait to be sent with the next message: pasted, dropped or picked. Each is a data
// URL, scaled down if need be, because the browser stores only some megabytes for all conversations.

import { byId, element, iconButton, notify } from "./dom.js";

const MAX_PIXELS = 1600 * 1200;
const KEPT_BYTES = 300_000; // a file this small goes as it is
const KEPT_TYPES = ["image/jpeg", "image/png", "image/webp"];

let waiting = [];
let reading = Promise.resolve();
let refusal = "The server has not said yet whether its model takes images.";

function dataUrlOf(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}

/** Redraws the image upright and on a white background, as the server would decode it. */
function redrawn(bitmap, scale) {
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  const canvas = element("canvas", { width, height });
  const pen = canvas.getContext("2d");
  Object.assign(pen, { fillStyle: "white", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  return canvas.toDataURL("image/jpeg", 0.88);
}

async function read(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, Math.sqrt(MAX_PIXELS / (bitmap.width * bitmap.height)));
  const kept = scale === 1 && file.size <= KEPT_BYTES && KEPT_TYPES.includes(file.type);
  const url = kept ? await dataUrlOf(file) : redrawn(bitmap, scale);
  bitmap.close();
  return url;
}

export const picture = (src, at) => element("img", { src, alt: `Image ${at + 1}` });

function show() {
  const item = (url, at) => {
    const remove = () => {
      waiting.splice(at, 1);
      show();
      byId("prompt").focus();
    };
    return element("li", {}, picture(url, at), iconButton("close", "Remove image", remove));
  };
  byId("attached").replaceChildren(...waiting.map(item));
}

async function addOne(file) {
  try {
    waiting.push(await read(file));
    show();
  } catch {
    notify(`${file.name} is not an image that this browser can read. JPEG, PNG and WebP work.`);
  }
}

function add(files) {
  if (refusal) return notify(refusal);
  for (const file of files) reading = reading.then(() => addOne(file));
}

/** Returns the attached images once all have been read, and clears the list. */
export async function takeImages() {
  await reading;
  const taken = waiting;
  waiting = [];
  show();
  return taken;
}

export function allowImages(allowed) {
  refusal = allowed ? "" : "This model takes no images.";
  byId("attach").hidden = !allowed;
}

/** Office programs copy text together with a picture of it; the text is what is meant. */
function onPaste(event) {
  const { files, types } = event.clipboardData;
  const copiedText = types.includes("text/plain") && types.includes("text/html");
  if (!files.length || copiedText || byId("settings").open) return;
  event.preventDefault();
  add([...files]);
}

function onDrag(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  byId("composer").classList.toggle("dropping", event.type === "dragover" && !refusal);
  if (event.type === "drop") add([...event.dataTransfer.files]);
}

export function startImages() {
  byId("attach").onclick = () => byId("image-files").click();
  byId("image-files").onchange = ({ target }) => {
    add([...target.files]);
    target.value = "";
    byId("prompt").focus();
  };
  addEventListener("paste", onPaste);
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag);
}
