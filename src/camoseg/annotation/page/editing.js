// The edits to the open image's label. Each waits its turn, and is one step for undo.

import { post } from "./api.js";
import { contains, difference, isSame, union } from "./areas.js";
import { objectFromJson, objectToJson } from "./sheet.js";
import { changed, currentClass, showError, state } from "./state.js";
import { visibleBox } from "./viewport.js";

/** `preview` stays on screen until `work` has ended. */
function queueEdit(work, preview = {}) {
  const { sheet } = state;
  if (!sheet || state.isMoving) return state.previews.delete(preview);
  state.previews.add(preview);
  sheet
    .enqueue(() => work(sheet))
    .catch((error) => showError(error.message))
    .finally(() => state.previews.delete(preview));
}

async function outline(sheet, index, prompt) {
  const before = sheet.label.objects[index];
  const request = { ...prompt, object: before && objectToJson(before, sheet.size) };
  const object = objectFromJson(await post(`images/${sheet.number}/outline`, request));
  if (before || object.area.length) sheet.put(index, object);
  else changed({ notice: "SAM found nothing there. Zoom in and try again, or use the brush." });
}

const context = () => ({ class: currentClass(), visible: visibleBox() });

export function addBox(preview) {
  const prompt = { box: preview.box, ...context() };
  queueEdit((sheet) => outline(sheet, null, prompt), preview);
}

/** Select the object under the point, or else correct the selected object, or start an object. */
export function click(point, isOn) {
  const prompt = { click: [...point, isOn], ...context() };
  queueEdit(async (sheet) => {
    const isHit = (object) => object && contains(object.area, point, sheet.size[1]);
    const { objects } = sheet.label;
    const hit = isHit(objects[sheet.selected]) ? sheet.selected : objects.findLastIndex(isHit);
    if (isOn && hit >= 0 && hit !== sheet.selected) sheet.selected = hit;
    else if (isOn) await outline(sheet, sheet.selected, prompt);
    else if (hit >= 0) await outline(sheet, hit, prompt);
    else changed({ notice: "To take a part away, click inside an object." });
  }, { click: prompt.click });
}

const reshaped = (object, area) =>
  isSame(area, object.area) ? object : { ...object, area, by: "person", hand: true };

export function paint(preview) {
  const { tool, area } = preview;
  const fresh = { class: currentClass(), by: "person", box: null, clicks: [], area: [] };
  queueEdit((sheet) => {
    const { objects, ignore } = sheet.label;
    if (!area.length) return;
    if (tool === "brush") {
      const object = objects[sheet.selected] ?? fresh;
      sheet.put(sheet.selected, reshaped(object, union(object.area, area)));
    } else {
      // An object would outrank the area to ignore, so both tools take the stroke out of objects.
      sheet.edit({
        objects: objects.map((object) => reshaped(object, difference(object.area, area))),
        ignore: (tool === "ignore" ? union : difference)(ignore, area),
      });
    }
  }, preview);
}

export function setClass(name) {
  changed({ className: name });
  queueEdit((sheet) => {
    const object = sheet.label.objects[sheet.selected];
    if (object && object.class !== name) sheet.put(sheet.selected, { ...object, class: name });
  });
}

export const select = (index) => queueEdit((sheet) => (sheet.selected = index));

export const selectNext = () =>
  queueEdit((sheet) => {
    const count = sheet.label.objects.length;
    if (count) sheet.selected = ((sheet.selected ?? -1) + 1) % count;
  });

/** Delete an object; by default, the selected object. */
export const remove = (index) =>
  queueEdit((sheet) => {
    const gone = sheet.label.objects[index ?? sheet.selected];
    if (gone) sheet.edit({ objects: sheet.label.objects.filter((object) => object !== gone) }, null);
  });

export const undo = () => queueEdit((sheet) => sheet.undo());

export const redo = () => queueEdit((sheet) => sheet.redo());
