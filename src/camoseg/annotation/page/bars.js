// The header, the tools, the footer and the alert.

import { $, element, percent, rebuild, setText } from "./dom.js";
import { trail } from "./session.js";
import { changed, isPainting, onChange, state, STATUS_NAMES } from "./state.js";
import { viewport } from "./viewport.js";

const BADGES = { ...STATUS_NAMES, proposal: "Proposed", withheld: "No proposal" };
const TOOL_HINTS = {
  subtract: "Click the part of an object that should go.",
  brush: "Paint to add to the selected object, or to start a new object.",
  eraser: "Paint over what should go.",
  ignore: "Paint over what you cannot judge. It is left out of training and scores.",
  pan: "Drag to move the picture.",
};

const button = (action) => $(`[data-action=${action}]`);

function hint({ sheet, server, tool }) {
  if (!sheet) return "";
  if (TOOL_HINTS[tool]) return TOOL_HINTS[tool];
  if (!server.ready) return "Loading SAM… The brush works already.";
  const { objects } = sheet.label;
  if (sheet.source === "proposal" && !sheet.isEdited) {
    return objects.length
      ? "Accept the proposal, or click to add a part and right-click to take one away."
      : "The model sees no object. Draw any that it missed, or choose Nothing here.";
  }
  if (sheet.selected !== null) return "Click to add a part, right-click to take one away, or drag a box for another object.";
  if (objects.length) return "Click an object to select it. Click or drag elsewhere for a new object.";
  if (sheet.source === "withheld") return "Draw this image yourself. Its hidden proposal is scored against your mask.";
  return sheet.isProposing && server.quality.history.length
    ? "Looking for objects…"
    : "Drag a box round an object, or click on it.";
}

function badge(sheet) {
  if (sheet.isEdited || sheet.source === "draft") return "unfinished";
  return ["proposal", "withheld"].includes(sheet.source) ? sheet.source : sheet.status;
}

function showHeader({ sheet, server, saving }) {
  setText("#name", sheet?.name ?? "camoseg");
  document.title = sheet ? `${sheet.name} · camoseg` : "camoseg";
  $("#status").hidden = !sheet;
  button("revert").hidden = !sheet || badge(sheet) !== "unfinished";
  if (sheet) setText("#status", BADGES[($("#status").dataset.status = badge(sheet))]);
  setText("#saving", saving.text);
  $("#saving").dataset.state = saving.state;
  if (!server) return;
  const { drawn = 0, accepted = 0, empty = 0, given } = server.counts;
  const [done, total] = [drawn + accepted + empty + given, server.images].map((n) => n.toLocaleString("en"));
  setText("#progress", `${done} of ${total} labelled`);
}

function showControls({ sheet, tool }) {
  for (const each of document.querySelectorAll("#tools button")) {
    const { action } = each.dataset;
    if (!["undo", "redo"].includes(action)) each.ariaPressed = action === "hide" ? state.areMasksHidden : action === tool;
  }
  button("undo").disabled = !sheet?.past.length;
  button("redo").disabled = !sheet?.future.length;
  button("back").disabled = trail.position < 1;
  button("forward").disabled = trail.position >= trail.numbers.length - 1;
  for (const action of ["skip", "saveEmpty", "save"]) button(action).disabled = !sheet;
  setText("#save span", sheet?.label.objects.length && sheet.isAllProposed ? "Accept" : "Save");
  setText("#scale", percent(viewport.scale));
  $("#brush-size").hidden = !sheet || !isPainting();
  $("#zoom").hidden = !sheet;
  $("#finished").hidden = !state.isFinished;
  document.body.dataset.tool = state.isSpaceHeld ? "pan" : tool;
  document.body.dataset.busy = Boolean(state.isMoving || sheet?.pending || sheet?.isProposing);
}

function showAlert({ alert }) {
  $("#alert").hidden = !alert;
  if (!alert) return;
  setText("#alert p", alert.message);
  const choose = (title) => () => {
    const action = state.alert?.buttons[title];
    changed({ alert: null });
    action?.();
  };
  const titles = Object.keys(alert.buttons);
  rebuild("#alert div", titles, () => titles.map((title) => element("button", { onclick: choose(title) }, title)));
}

onChange(() => {
  showHeader(state);
  showControls(state);
  showAlert(state);
  setText("#hint", state.notice || hint(state));
  $("#hint").classList.toggle("notice", Boolean(state.notice));
});
