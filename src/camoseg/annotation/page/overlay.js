// Draws the label over the photo, with whatever the person is in the middle of drawing.

import { pathOf } from "./areas.js";
import { $ } from "./dom.js";
import { classNames, colourOf, currentClass, isPainting, onChange, state } from "./state.js";
import { clearedContext, viewport } from "./viewport.js";

const [SHADOW, IGNORED, ADDED, TAKEN] = ["#000000a0", "#c9d1d9", "#2ecc71", "#ff5147"];

/** A line `width` screen pixels wide. Its dark edge keeps it visible on any background. */
function outline(context, path, colour, width) {
  for (const [style, extra] of [[SHADOW, 1.5], [colour, 0]]) {
    Object.assign(context, { strokeStyle: style, lineWidth: (width + extra) / viewport.scale });
    context.stroke(path);
  }
}

function fill(context, path, style, opacity) {
  Object.assign(context, { fillStyle: style, globalAlpha: opacity });
  context.fill(path);
  context.globalAlpha = 1;
}

function circle([x, y], screenRadius) {
  const path = new Path2D();
  path.arc(x, y, screenRadius / viewport.scale, 0, 2 * Math.PI);
  return path;
}

function drawClick(context, [x, y, isOn]) {
  const dot = circle([x, y], 4.5);
  fill(context, dot, isOn ? ADDED : TAKEN, 1);
  outline(context, dot, "#fff", 1.2);
}

function drawLabel(context, { label, selected, size: [, width] }) {
  fill(context, pathOf(label.ignore, width), "#5a6470", 0.65);
  outline(context, pathOf(label.ignore, width), IGNORED, 1);
  const names = classNames();
  label.objects.forEach((object, index) => {
    const [path, colour] = [pathOf(object.area, width), colourOf(object.class, names)];
    fill(context, path, colour, index === selected ? 0.22 : 0.12);
    outline(context, path, colour, index === selected ? 2.6 : 1.6);
  });
  for (const click of label.objects[selected]?.clicks ?? []) drawClick(context, click);
}

function drawPreview(context, { click, box, area, tool }, sheet) {
  if (click) drawClick(context, click);
  if (box) {
    const path = new Path2D();
    path.rect(box[0], box[1], box[2] - box[0], box[3] - box[1]);
    outline(context, path, "#fff", 1.5);
  }
  if (area) {
    const own = colourOf(sheet.label.objects[sheet.selected]?.class ?? currentClass());
    fill(context, pathOf(area, sheet.size[1]), { brush: own, eraser: "#000", ignore: IGNORED }[tool], 0.5);
  }
}

onChange(() => {
  const context = clearedContext($("#overlay"));
  const { sheet, pointer } = state;
  if (!sheet) return;
  context.lineJoin = "bevel";
  if (!state.areMasksHidden) drawLabel(context, sheet);
  for (const preview of state.previews) drawPreview(context, preview, sheet);
  if (pointer && isPainting()) outline(context, circle(pointer, state.brushRadius), "#fff", 1);
});
