// Moving from image to image, and saving. An image is left only once its work is on disk.

import { get, post } from "./api.js";
import { forgetDraft, keepDraft, keptDraft } from "./drafts.js";
import { cancelGesture } from "./gestures.js";
import { loadPicture } from "./photo.js";
import { Sheet } from "./sheet.js";
import { changed, showError, state } from "./state.js";
import { fit } from "./viewport.js";

/** The images that the arrows step through: those seen so far, or the grid's. */
export const trail = { numbers: [], position: -1 };

let proposing = new AbortController(); // a request for an earlier image would tie up a connection

const report = (kind, text) => changed({ saving: { state: kind, text } });

export async function refresh() {
  changed({ server: await get("state") });
}

/** Run one move, after the edits that are under way. A key pressed meanwhile does nothing. */
async function move(work) {
  if (state.isMoving) return;
  cancelGesture();
  changed({ isMoving: true });
  try {
    await state.sheet?.queue;
    await state.sheet?.sending;
    await work(state.sheet);
  } catch (error) {
    showError(error.message, { "Try again": () => move(work), "Next image": () => move(openNext) });
  } finally {
    changed({ isMoving: false });
  }
}

async function show(described) {
  const overview = await loadPicture(`images/${described.number}/overview`).catch(() => {
    throw new Error(`${described.name} cannot be shown. Check that the file is whole and in its place.`);
  });
  const sheet = new Sheet(described, overview);
  if (trail.numbers[trail.position] !== sheet.number) {
    trail.numbers.splice(++trail.position, Infinity, sheet.number);
  }
  history.replaceState(null, "", `#${sheet.number + 1}`);
  state.previews.clear();
  proposing.abort();
  changed({ sheet, isFinished: false, notice: "", alert: null, areMasksHidden: false });
  fit();
  sheet.onEdit = sendDraft;
  const kept = keptDraft(sheet);
  if (kept) {
    sheet.version = kept.version;
    sheet.restore(kept.label);
  } else if (sheet.source === "blank") propose(sheet);
}

/** Drawing need not wait for the proposal, which is dropped if the person has begun. */
async function propose(sheet) {
  sheet.isProposing = true;
  proposing = new AbortController();
  try {
    const { source, label } = await get(`images/${sheet.number}/proposal`, null, proposing.signal);
    const isUntouched = !sheet.past.length && !sheet.future.length && !sheet.pending;
    if (isUntouched && !state.previews.size && sheet.source === "blank") sheet.start(label, source);
  } catch (error) {
    if (sheet === state.sheet) showError(error.message, { "Try again": () => propose(sheet) });
  }
  sheet.isProposing = false;
  if (sheet === state.sheet) changed({ notice: "" });
}

async function openNext(sheet) {
  const { image } = await get("next", sheet && { after: sheet.number });
  if (image) return show(image);
  trail.position = trail.numbers.length;
  history.replaceState(null, "", location.pathname);
  changed({ sheet: null, isFinished: true, alert: null, notice: "" });
}

/** Whether the sheet's edits are safe on the server. If not, the page says why. */
async function isSafeToLeave(sheet) {
  if (sheet?.unsent) await sendDraft(sheet);
  return !sheet?.unsent;
}

export const start = (number) =>
  move(async () => {
    await refresh();
    const isKnown = number >= 0 && number < state.server.images;
    await (isKnown ? show(await get(`images/${number}`)) : openNext(null));
  });

/** Open an image. `among` replaces the trail. */
export const open = (number, among = trail.numbers) =>
  move(async (sheet) => {
    if (!(await isSafeToLeave(sheet))) return;
    Object.assign(trail, { numbers: among, position: among.lastIndexOf(number) });
    await show(await get(`images/${number}`));
  });

export const step = (by) =>
  move(async (sheet) => {
    const number = trail.numbers[trail.position + by];
    if (number === undefined || !(await isSafeToLeave(sheet))) return;
    trail.position += by;
    await show(await get(`images/${number}`));
  });

export const skip = () =>
  move(async (sheet) => {
    if (!sheet || !(await isSafeToLeave(sheet))) return;
    await post(`images/${sheet.number}/skip`);
    report("", `Skipped ${sheet.name}`);
    await openNext(sheet);
  });

/** Drop the unfinished edits, and show the stored label or the proposal again. */
export const revert = () =>
  move(async (sheet) => {
    await post(`images/${sheet.number}/draft`, { version: sheet.version, label: null });
    await reopen(sheet);
  });

async function reopen(sheet) {
  const described = await get(`images/${sheet.number}`);
  forgetDraft(sheet);
  report("", "");
  await show(described);
}

/** Save the label, or with `empty` say that nothing is here. A blank is never saved by mistake. */
export const save = ({ empty = false } = {}) =>
  move(async (sheet) => {
    if (!sheet) return;
    if (!empty && !sheet.label.objects.length) {
      return changed({ notice: "There is no object to save. If the image is empty, choose Nothing here." });
    }
    if (empty && !sheet.isAllProposed) {
      return changed({ notice: "This image has drawn objects. Delete them before you choose Nothing here." });
    }
    report("", "Saving…");
    const label = { ...sheet.toJson(), ...(empty && { objects: [] }) };
    try {
      const saved = await post(`images/${sheet.number}/label`, { version: sheet.version, label, empty });
      Object.assign(sheet, saved, { unsent: null });
    } catch (error) {
      return fail(sheet, error, () => save({ empty }));
    }
    sheet.start(label, "saved");
    forgetDraft(sheet);
    report("saved", `✓ Saved ${sheet.name}`);
    // Polling reports a failed refresh. "Try again" here would decide on the next image.
    await Promise.all([refresh().catch(() => {}), openNext(sheet)]);
  });

async function sendDraft(sheet) {
  try {
    await keepDraft(sheet);
    if (sheet.unsent || state.isMoving) return;
    if (state.saving.state === "failed") changed({ alert: null });
    report("", sheet.isEdited ? "Draft kept" : "");
  } catch (error) {
    fail(sheet, error, () => sendDraft(sheet));
  }
}

function fail(sheet, error, retry) {
  report("failed", "Not saved");
  if (!error.isConflict) return showError(`Not saved. ${error.message}`, { "Try again": retry });
  showError(`Not saved. ${error.message}`, {
    "Keep mine": async () => {
      sheet.version = (await get(`images/${sheet.number}`).catch(() => sheet)).version;
      retry();
    },
    "Show the other": () => move(reopen),
  });
}

addEventListener("beforeunload", (event) => {
  if (state.sheet?.unsent) event.preventDefault();
});
