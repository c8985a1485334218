// Building elements. Text only ever enters the page as text, never as markup.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

export function setText(selector, text) {
  const target = $(selector);
  if (target.textContent !== text) target.textContent = text; // or a selection in it would be lost
}

const builtFrom = new Map();

/** Replace an element's children only when `content` has changed, so that they keep their focus. */
export function rebuild(selector, content, build) {
  const key = JSON.stringify(content);
  if (builtFrom.get(selector) === key) return;
  builtFrom.set(selector, key);
  $(selector).replaceChildren(...build());
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;
