// What the page shows. Change it, call `changed`, and every view is drawn again in the next frame.

export const state = {
  server: null, // the latest answer to api/state
  sheet: null, // the open image
  isFinished: false, // no image is left to label
  isMoving: false, // saving, or opening another image; edits and decisions wait
  tool: "add",
  isSpaceHeld: false,
  brushRadius: 12, // in screen pixels, so that zooming in gives a finer brush
  className: null, // of new objects
  areMasksHidden: false,
  pointer: null, // [x, y] in the image, for the brush's ring
  previews: new Set(), // boxes, clicks and strokes that are not yet part of the label
  saving: { state: "", text: "" },
  notice: "", // replaces the hint until the next edit
  alert: null, // { message, buttons: { title: action } }
};

export const STATUS_NAMES = {
  open: "To do",
  unfinished: "Unfinished",
  drawn: "Drawn",
  accepted: "Accepted",
  empty: "Nothing here",
  given: "From --labels",
  skipped: "Skipped",
  unreadable: "Unreadable",
};

export const isPainting = () => ["brush", "eraser", "ignore"].includes(state.tool);

/** The folder's classes, then any that only the open image has. */
export function classNames() {
  const drawn = state.sheet?.label.objects.map((object) => object.class) ?? [];
  return [...new Set([...(state.server?.classes ?? []), ...drawn])];
}

export function currentClass() {
  return classNames().includes(state.className) ? state.className : classNames()[0];
}

export function colourOf(name, names = classNames()) {
  const colours = state.server?.colours ?? ["white"];
  return colours[Math.max(names.indexOf(name), 0) % colours.length];
}

const views = [];
let isScheduled = false;

export const onChange = (view) => views.push(view);

export function changed(changes = {}) {
  Object.assign(state, changes);
  if (isScheduled) return;
  isScheduled = true;
  requestAnimationFrame(() => {
    isScheduled = false;
    for (const view of views) view();
  });
}

export function showError(message, buttons = {}) {
  changed({ alert: { message, buttons: { ...buttons, Dismiss: () => {} } } });
}
