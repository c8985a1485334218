// One open image: its label, the selected object, and the history for undo.

import { fromCounts, toCounts } from "./areas.js";
import { changed } from "./state.js";

export const objectFromJson = ({ runs, ...rest }) => ({ ...rest, area: fromCounts(runs) });

export const objectToJson = ({ area, ...rest }, size) => ({ ...rest, runs: toCounts(area, size) });

const labelFromJson = (json) => ({ objects: json.objects.map(objectFromJson), ignore: fromCounts(json.ignore) });

export class Sheet {
  /** `described` is the server's account of the image, and `overview` its decoded picture. */
  constructor(described, overview) {
    const { label, ...rest } = described;
    Object.assign(this, rest, { overview, size: label.size });
    this.pending = 0; // edits that wait for the server, or for an earlier edit
    this.queue = Promise.resolve();
    this.onEdit = () => {};
    this.start(label, described.source);
  }

  /** Begin again from a label that needs no draft, with nothing to undo. */
  start(json, source) {
    this.label = this.original = labelFromJson(json);
    this.selected = this.label.objects.length === 1 ? 0 : null;
    Object.assign(this, { source, isAided: json.aided, past: [], future: [] });
  }

  get isEdited() {
    return this.label !== this.original;
  }

  get isAllProposed() {
    return this.label.objects.every((object) => object.by === "model");
  }

  toJson() {
    const objects = this.label.objects.map((object) => objectToJson(object, this.size));
    return { size: this.size, aided: this.isAided, objects, ignore: toCounts(this.label.ignore, this.size) };
  }

  /** Run `work` after every earlier edit, so that each sees the result of the last. */
  enqueue(work) {
    this.pending++;
    const done = this.queue.then(work).finally(() => {
      this.pending--;
      changed();
    });
    this.queue = done.catch(() => {});
    changed();
    return done;
  }

  /** Make one undoable change to the label. Objects that are left with no pixel go. */
  edit(changes, selected = this.selected) {
    const label = { ...this.label, ...changes };
    const objects = label.objects.filter((object) => object.area.length);
    const index = objects.indexOf(label.objects[selected]);
    this.past.push([this.label, this.selected]);
    this.future = [];
    this.#show({ ...label, objects }, index < 0 ? null : index);
  }

  /** Replace the object at `index`, or add an object if `index` is null, and select it. */
  put(index, object) {
    const objects = [...this.label.objects];
    objects[(index ??= objects.length)] = object;
    this.edit({ objects }, index);
  }

  /** Show unsaved work from before a reload, as an edit of the stored label. */
  restore(json) {
    const label = labelFromJson(json);
    this.isAided = json.aided;
    this.edit(label, label.objects.length === 1 ? 0 : null);
  }

  undo() {
    this.#travel(this.past, this.future);
  }

  redo() {
    this.#travel(this.future, this.past);
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push([this.label, this.selected]);
    this.#show(...from.pop());
  }

  #show(label, selected) {
    Object.assign(this, { label, selected });
    this.onEdit(this);
    changed({ notice: "", areMasksHidden: false });
  }
}
