// Mouse, pen and touch on the stage. One pointer uses the tool, and two zoom and pan.

import { stroke, union } from "./areas.js";
import { $ } from "./dom.js";
import * as editing from "./editing.js";
import { changed, isPainting, state } from "./state.js";
import { pan, toImage, viewport, zoom } from "./viewport.js";

const CLICK_SLOP = { mouse: 5, pen: 8, touch: 12 }; // screen pixels that a click may move
const [MIDDLE, RIGHT] = [1, 2];

const canvas = $("#overlay");
const pointers = new Map(); // the stage position of each pointer that is down
let gesture = null; // { move, end, preview }

function position(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return [event.clientX - left, event.clientY - top];
}

const panning = () => ({ move: ([x, y], [oldX, oldY]) => pan(x - oldX, y - oldY) });

function pinching() {
  const measure = () => {
    const [[x0, y0], [x1, y1]] = pointers.values();
    return { x: (x0 + x1) / 2, y: (y0 + y1) / 2, span: Math.hypot(x1 - x0, y1 - y0) || 1 };
  };
  let before = measure();
  const move = () => {
    const now = measure();
    pan(now.x - before.x, now.y - before.y);
    zoom(now.span / before.span, [now.x, now.y]);
    before = now;
  };
  return { move };
}

function painting(start, tool) {
  const preview = { tool, area: [] };
  const move = (to, from) => {
    const radius = Math.max(state.brushRadius / viewport.scale, 0.71); // at least one pixel
    preview.area = union(preview.area, stroke(toImage(from), toImage(to), radius, state.sheet.size));
  };
  move(start, start);
  return { preview, move, end: () => editing.paint(preview) };
}

/** A click, which becomes a box if the pointer moves. */
function prompting(start, isOn, slop) {
  const [first, preview] = [toImage(start), {}];
  const [height, width] = state.sheet.size;
  const move = (to) => {
    const isDrag = Math.hypot(to[0] - start[0], to[1] - start[1]) > slop;
    preview.box = isDrag && isOn ? [...first, ...toImage(to)] : null;
  };
  const end = () => {
    const [x, y] = first;
    if (preview.box) {
      const [x0, y0, x1, y1] = preview.box.map((v, i) => Math.min(Math.max(v, 0), i % 2 ? height : width));
      if (Math.min(Math.abs(x1 - x0), Math.abs(y1 - y0)) >= 1) return editing.addBox(preview);
    } else if (x >= 0 && y >= 0 && x < width && y < height) editing.click(first, isOn);
    else editing.select(null);
    state.previews.delete(preview);
  };
  return { preview, move, end };
}

function begin(event, start) {
  const isOpposite = event.button === RIGHT || event.shiftKey || event.altKey;
  if (event.button === MIDDLE || state.isSpaceHeld || state.tool === "pan") return panning();
  if (isPainting()) return painting(start, isOpposite ? "eraser" : state.tool);
  return prompting(start, state.tool === "add" && !isOpposite, CLICK_SLOP[event.pointerType] ?? 5);
}

export function cancelGesture() {
  state.previews.delete(gesture?.preview);
  gesture = null;
}

canvas.addEventListener("pointerdown", (event) => {
  if (!state.sheet || state.isMoving) return;
  document.activeElement?.blur(); // so that keys act on the image again
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, position(event));
  cancelGesture();
  gesture = pointers.size > 1 ? pinching() : begin(event, position(event));
  if (gesture.preview) state.previews.add(gesture.preview);
  changed();
});

canvas.addEventListener("pointermove", (event) => {
  const [before, now] = [pointers.get(event.pointerId), position(event)];
  state.pointer = toImage(now);
  if (before) {
    pointers.set(event.pointerId, now);
    gesture?.move(now, before);
  }
  if (before || isPainting()) changed();
});

for (const type of ["pointerup", "pointercancel"]) {
  canvas.addEventListener(type, (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (type === "pointerup") gesture?.end?.();
    else cancelGesture();
    gesture = null;
    changed();
  });
}

canvas.addEventListener("pointerleave", () => changed({ pointer: null }));
canvas.addEventListener("contextmenu", (event) => event.preventDefault());
canvas.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    // A pinch on a trackpad arrives as small turns of the wheel with Ctrl held.
    const isPinch = event.ctrlKey && Math.abs(pixels) < 50;
    zoom(Math.exp(-pixels / (isPinch ? 100 : 400)), position(event));
  },
  { passive: false },
);
