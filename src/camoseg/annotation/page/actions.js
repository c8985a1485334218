// Every command, with its button and its key.

import { $ } from "./dom.js";
import * as editing from "./editing.js";
import { openGrid } from "./grid.js";
import * as session from "./session.js";
import { changed, classNames, state } from "./state.js";
import { fit, pan, zoom } from "./viewport.js";

const TOOLS = ["add", "subtract", "brush", "eraser", "ignore", "pan"];
const PAN_STEP = 80;

const sizeSlider = $("#brush-size input");

function resizeBrush(factor) {
  sizeSlider.value = Math.round(sizeSlider.value * factor + Math.sign(factor - 1));
  changed({ brushRadius: sizeSlider.value / 2 });
}

const actions = {
  ...Object.fromEntries(TOOLS.map((tool) => [tool, () => changed({ tool })])),
  undo: editing.undo,
  redo: editing.redo,
  remove: () => editing.remove(),
  deselect: () => editing.select(null),
  selectNext: editing.selectNext,
  hide: () => changed({ areMasksHidden: !state.areMasksHidden }),
  smaller: () => resizeBrush(0.8),
  larger: () => resizeBrush(1.25),
  zoomIn: () => zoom(1.5),
  zoomOut: () => zoom(1 / 1.5),
  fit,
  resetPicture() {
    $("#brightness").value = $("#contrast").value = 0;
    changed();
  },
  save: () => session.save(),
  saveEmpty: () => session.save({ empty: true }),
  skip: session.skip,
  revert: () => confirm("Discard the unfinished edits to this image?") && session.revert(),
  back: () => session.step(-1),
  forward: () => session.step(1),
  grid: openGrid,
  training: () => $("#training").showModal(),
  help: () => $("#help").showModal(),
};

const KEYS = {
  a: "add", x: "subtract", b: "brush", e: "eraser", i: "ignore", h: "pan",
  escape: "deselect", o: "selectNext", delete: "remove", backspace: "remove", v: "hide",
  "[": "smaller", "]": "larger", "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", f: "fit",
  enter: "save", n: "saveEmpty", s: "skip", arrowleft: "back", arrowright: "forward",
  g: "grid", "?": "help",
};
const ARROWS = { arrowleft: [1, 0], arrowright: [-1, 0], arrowup: [0, 1], arrowdown: [0, -1] };

// A held key or a double click must not decide on an image that the person has not yet seen.
const DECISIONS = new Set([actions.save, actions.saveEmpty, actions.skip]);

function actionFor(event) {
  const key = event.key.toLowerCase();
  if (!event.getModifierState("AltGraph") && (event.ctrlKey || event.metaKey || event.altKey)) {
    return event.altKey ? null : { z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo }[key];
  }
  if (key === " ") return () => changed({ isSpaceHeld: true });
  if (event.shiftKey && ARROWS[key]) return () => pan(...ARROWS[key].map((way) => way * PAN_STEP));
  const className = /^[1-9]$/.test(key) && classNames()[key - 1];
  return className ? () => editing.setClass(className) : actions[KEYS[key]];
}

addEventListener("keydown", (event) => {
  const isTyping = event.isComposing || event.target.matches?.("input, select");
  const pressesButton = event.target.matches?.("button") && ["Enter", " "].includes(event.key);
  if (isTyping || pressesButton || $("dialog[open]")) return;
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (!(event.repeat && DECISIONS.has(action))) action();
});
addEventListener("keyup", (event) => event.key === " " && changed({ isSpaceHeld: false }));
addEventListener("blur", () => changed({ isSpaceHeld: false }));

addEventListener("click", (event) => {
  const action = actions[event.target.closest("[data-action]")?.dataset.action];
  if (action && !(event.detail > 1 && DECISIONS.has(action))) action();
  if (event.target.closest("[data-close]")) event.target.closest("dialog").close();
});

// A control that is used with the mouse does not keep the focus, or it would take the next key.
addEventListener("mousedown", (event) => {
  if (!event.target.closest("button") || event.target.closest("dialog")) return;
  event.preventDefault();
  document.activeElement?.blur();
});
for (const slider of document.querySelectorAll("input[type=range]")) {
  slider.addEventListener("input", () => changed({ brushRadius: sizeSlider.value / 2 }));
  slider.addEventListener("pointerup", () => setTimeout(() => slider.blur()));
}
