// Zoom and pan: where the image lies on the stage. Stage coordinates are CSS pixels.

import { post } from "./api.js";
import { $ } from "./dom.js";
import { changed, state } from "./state.js";

const [MARGIN, CONTROLS] = [12, 44]; // round a fitted image, and below it for the floating controls
const LARGEST_SCALE = 40;
const SETTLING_MS = 250;

const stage = $("#stage");
let isFitted = true;
let settling;

export const viewport = { scale: 1, x: 0, y: 0 };

export const toImage = ([x, y]) => [(x - viewport.x) / viewport.scale, (y - viewport.y) / viewport.scale];

function fittingScale() {
  const [height, width] = state.sheet.size;
  const room = (side) => Math.max(side - 2 * MARGIN, 1);
  return Math.min(room(stage.clientWidth) / width, room(stage.clientHeight - CONTROLS) / height);
}

export function fit() {
  if (!state.sheet) return;
  const [[height, width], scale] = [state.sheet.size, fittingScale()];
  const [x, y] = [(stage.clientWidth - width * scale) / 2, (stage.clientHeight - CONTROLS - height * scale) / 2];
  Object.assign(viewport, { scale, x, y });
  isFitted = true;
  changed();
}

/** Zoom by a factor, keeping one point of the stage still. */
export function zoom(factor, [x, y] = [stage.clientWidth / 2, stage.clientHeight / 2]) {
  if (!state.sheet) return;
  const [least, most] = [fittingScale() / 2, Math.max(LARGEST_SCALE, fittingScale())];
  factor = Math.min(Math.max(viewport.scale * factor, least), most) / viewport.scale;
  viewport.scale *= factor;
  pan((x - viewport.x) * (1 - factor), (y - viewport.y) * (1 - factor));
}

/** Move the image, but never past the middle of the stage. */
export function pan(right, down) {
  if (!state.sheet) return;
  const [height, width] = state.sheet.size;
  const held = (start, length, side) => Math.min(Math.max(start, side / 2 - length * viewport.scale), side / 2);
  viewport.x = held(viewport.x + right, width, stage.clientWidth);
  viewport.y = held(viewport.y + down, height, stage.clientHeight);
  isFitted = false;
  clearTimeout(settling);
  settling = setTimeout(prepareView, SETTLING_MS);
  changed();
}

/** The part of the image that is on the stage, as left, top, right and bottom. */
export function visibleBox() {
  const [height, width] = state.sheet.size;
  const corners = [...toImage([0, 0]), ...toImage([stage.clientWidth, stage.clientHeight])];
  return corners.map((value, index) => Math.min(Math.max(value, 0), index % 2 ? height : width));
}

/** Have SAM look at the new view before the first click in it. That click reports any failure. */
function prepareView() {
  if (state.sheet) post(`images/${state.sheet.number}/look`, { visible: visibleBox() }).catch(() => {});
}

/** Clear a canvas that covers the stage, and return its context in the image's coordinates. */
export function clearedContext(canvas) {
  const ratio = devicePixelRatio;
  const [width, height] = [Math.round(stage.clientWidth * ratio), Math.round(stage.clientHeight * ratio)];
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.resetTransform();
  context.clearRect(0, 0, width, height);
  const scale = viewport.scale * ratio;
  context.setTransform(scale, 0, 0, scale, viewport.x * ratio, viewport.y * ratio);
  return context;
}

new ResizeObserver(() => (isFitted ? fit() : changed())).observe(stage);
