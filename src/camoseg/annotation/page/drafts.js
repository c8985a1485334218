// Keeps unfinished work. Each edit goes to the server as a draft, and to the browser's storage:
// sessionStorage keeps this tab's version over a reload, whatever another tab does, and
// localStorage keeps what the server has not confirmed, in case the server has stopped.

import { post } from "./api.js";

const keyOf = (sheet) => `camoseg-draft-${sheet.key}`;

/** Storage may be full or switched off. The server's draft and the warning on leaving remain. */
function attempt(work) {
  try {
    return work();
  } catch {
    return null;
  }
}

export const keptDraft = (sheet) =>
  attempt(() => JSON.parse(sessionStorage.getItem(keyOf(sheet)) ?? localStorage.getItem(keyOf(sheet))));

export function forgetDraft(sheet) {
  attempt(() => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(keyOf(sheet))));
}

function storeDraft(sheet, { label }) {
  forgetDraft(sheet);
  if (!label) return;
  const text = JSON.stringify({ version: sheet.version, label });
  attempt(() => sessionStorage.setItem(keyOf(sheet), text));
  if (sheet.unsent) attempt(() => localStorage.setItem(keyOf(sheet), text));
}

/** Resolves once the server has the sheet's present label. Drafts are sent one at a time. */
export function keepDraft(sheet) {
  const label = sheet.isEdited || sheet.source === "draft" ? sheet.toJson() : null;
  const draft = (sheet.unsent = { label });
  storeDraft(sheet, draft);
  const sent = Promise.resolve(sheet.sending).then(async () => {
    if (sheet.unsent !== draft) return; // a later edit has replaced it
    sheet.version = (await post(`images/${sheet.number}/draft`, { version: sheet.version, label })).version;
    if (sheet.unsent === draft) sheet.unsent = null;
    storeDraft(sheet, sheet.unsent ?? draft);
  });
  sheet.sending = sent.catch(() => {});
  return sent;
}
