// The side panel: classes, the open image's objects, and how good the proposals are.

import { post } from "./api.js";
import { $, counted, element, percent, rebuild, setText } from "./dom.js";
import * as editing from "./editing.js";
import { changed, classNames, colourOf, currentClass, onChange, showError, state } from "./state.js";

const CHART = { width: 240, height: 44, fewestSlots: 20 };

function classButton(name, onclick, ...rest) {
  const made = element("button", { onclick }, element("span", { class: "dot" }), element("span", { class: "text" }, name), ...rest);
  made.style.setProperty("--colour", colourOf(name));
  return made;
}

function showClasses({ sheet }) {
  const names = classNames();
  const active = sheet?.label.objects[sheet.selected]?.class ?? currentClass();
  rebuild("#classes", [names, active], () =>
    names.map((name, index) => {
      const key = index < 9 && names.length > 1 ? [element("kbd", {}, index + 1)] : [];
      return Object.assign(classButton(name, () => editing.setClass(name), ...key), { ariaPressed: name === active });
    }),
  );
}

function showObjects({ sheet }) {
  const objects = (sheet?.label.objects ?? []).map((object) => [object.class, object.by]);
  rebuild("#objects", [objects, sheet?.selected, classNames()], () =>
    objects.map(([name, by], index) =>
      element(
        "li",
        { "aria-current": index === sheet.selected },
        classButton(name, () => editing.select(index), element("small", {}, by === "model" ? "proposed" : "")),
        element("button", { class: "icon", "aria-label": `Delete object ${index + 1}`, onclick: () => editing.remove(index) }, "×"),
      ),
    ),
  );
  $("#no-objects").hidden = objects.length > 0;
}

function bar([overlap, isUnaided], index, history) {
  const slot = CHART.width / Math.max(history.length, CHART.fewestSlots);
  const height = Math.max(overlap * CHART.height, 1);
  const made = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  const attributes = { x: index * slot, y: CHART.height - height, width: slot * 0.75, height, rx: 1 };
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.classList.toggle("unaided", isUnaided);
  return made;
}

function showQuality({ server: { quality, trained } }) {
  const { history, accepted, shown, unaided, unaided_overlap } = quality;
  for (const part of ["#accepted", "#history", "#history-key"]) $(part).toggleAttribute("hidden", !shown);
  setText("#proposer", trained ? "from the trained model" : "");
  setText("#accepted strong", `${accepted} of ${shown}`);
  rebuild("#history", history, () => history.map(bar));
  $("#evidence").hidden = !unaided;
  const images = counted(unaided, "image");
  setText("#evidence", `On ${images} whose proposal was hidden from you, that overlap is ${percent(unaided_overlap)}.`);
  setText("#advice", quality.advice);
}

$("#new-class").addEventListener("keydown", async ({ key, target, isComposing }) => {
  const name = target.value.trim();
  if (key === "Escape") target.blur();
  if (key !== "Enter" || isComposing || !name) return;
  try {
    changed({ server: await post("classes", { name }) });
    target.value = "";
    target.blur();
    editing.setClass(name);
  } catch (error) {
    showError(error.message);
  }
});

onChange(() => {
  if (!state.server) return;
  showClasses(state);
  showObjects(state);
  showQuality(state);
});
