// The grid of all images, to search, filter and revisit. Cards load as it is scrolled.

import { get } from "./api.js";
import { $, counted, element, setText } from "./dom.js";
import * as session from "./session.js";
import { state, STATUS_NAMES } from "./state.js";

const TYPING_MS = 150;

const [dialog, cards, scroller] = [$("#grid"), $("#cards"), $("#scroller")];
let search = null; // the latest: { query, numbers, total, isLoading }
let [typing, scrolled] = [null, 0];

function card({ number, name, status, doubt, version }) {
  const onclick = () => {
    dialog.close();
    session.open(number, [...search.numbers]);
  };
  const text = status === "open" && doubt !== null ? `Doubt ${doubt.toFixed(2)}` : STATUS_NAMES[status];
  const badge = element("span", { class: "badge", "data-status": status }, text);
  return element(
    "button",
    { onclick, title: name, "aria-current": number === state.sheet?.number },
    element("img", { loading: "lazy", alt: "", src: `api/images/${number}/thumbnail?v=${version}` }),
    element("p", {}, element("span", { class: "text" }, name), badge),
  );
}

async function loadMore(own = search) {
  if (!own || own.isLoading || own.numbers.length >= own.total) return;
  own.isLoading = true;
  try {
    const found = await get("images", { ...own.query, start: own.numbers.length });
    if (own !== search) return;
    if (!own.numbers.length) cards.replaceChildren();
    own.total = found.total;
    own.numbers.push(...found.cards.map(({ number }) => number));
    cards.append(...found.cards.map(card));
    setText("#found", counted(found.total, "image"));
    nearEnd.unobserve($("#more")); // observing afresh reports whether the end is still in view
    nearEnd.observe($("#more"));
  } catch (error) {
    own.total = 0;
    setText("#found", error.message);
  } finally {
    own.isLoading = false;
  }
}

function startSearch() {
  const [text, status, class_name, order] = ["#search", "#status-filter", "#class-filter", "#order"].map((s) => $(s).value);
  search = { query: { text, status, class_name, order }, numbers: [], total: Infinity };
  scroller.scrollTop = 0;
  return loadMore();
}

function setOptions(selector, options) {
  const { value } = $(selector);
  $(selector).replaceChildren(...options.map(([key, title]) => new Option(title, key, false, key === value)));
}

/** Open with fresh cards, and with the filters and the place that the grid was left at. */
export async function openGrid() {
  if (!state.server) return;
  const { classes, reviewing } = state.server;
  setOptions("#status-filter", [["", "Any status"], ...Object.entries(STATUS_NAMES)]);
  setOptions("#class-filter", [["", "Any class"], ...classes.map((name) => [name, name])]);
  $("#order [value=doubt]").hidden = !reviewing;
  if (reviewing && !search) $("#order").value = "doubt";
  const [shown, place] = [search?.numbers.length ?? 0, scrolled];
  dialog.showModal();
  const [loading, own] = [startSearch(), search];
  await loading;
  while (own === search && !own.isLoading && own.numbers.length < Math.min(shown, own.total)) await loadMore();
  if (own === search) scroller.scrollTop = place;
}

const nearEnd = new IntersectionObserver(([end]) => end.isIntersecting && loadMore(), { root: scroller, rootMargin: "600px" });

scroller.addEventListener("scroll", () => dialog.open && (scrolled = scroller.scrollTop));
$("#grid header").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(startSearch, TYPING_MS);
});
