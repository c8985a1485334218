const PAGE = 48;
const SHARP_GRID = 400; // a coarser thumbnail gives way to the original file, if that is there
const KEYS = { a: "accept", r: "reject", e: "empty" };

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const items = data.items.map(([name, image, link, source, doubt, used, mask, width, height, paths, webp]) => ({
  name, image, link, source, doubt, used, mask, width, height, paths, webp,
  key: `${mask} ${name}`, // a decision is about this very mask
  isOwn: source === "mask" || source === "empty",
}));
const storageKey = `camoseg ${location.pathname}`;
const history = []; // each change as [item, the decision before it]
const gallery = $("gallery");
let decisions = stored() ?? new Map();
let shown = [];
let current = 0;

function stored() {
  try {
    return new Map(JSON.parse(localStorage.getItem(storageKey)));
  } catch {
    return null; // storage is switched off
  }
}

function showOriginal(image, { link }) {
  if (!link) return;
  const original = new Image();
  original.onload = () => (image.src = original.src);
  original.src = "./" + link.toWellFormed().split("/").map(encodeURIComponent).join("/");
}

const inView = new IntersectionObserver((changes) => {
  for (const { target } of changes.filter(({ isIntersecting }) => isIntersecting)) {
    inView.unobserve(target);
    showOriginal(target.querySelector("img"), shown[target.dataset.index]);
  }
});

function card(index, isZoomed) {
  const item = shown[index];
  const element = $("card").content.firstElementChild.cloneNode(true);
  const image = element.querySelector("img");
  image.src = `data:image/webp;base64,${item.webp}`;
  if (isZoomed) showOriginal(image, item);
  else if (Math.max(item.width, item.height) < SHARP_GRID && index >= PAGE) inView.observe(element);
  element.dataset.index = index;
  const svg = element.querySelector("svg");
  svg.setAttribute("viewBox", `0 0 ${item.width} ${item.height}`);
  for (const [colour, outline] of Object.entries(item.paths)) {
    const path = svg.appendChild(document.createElementNS(svg.namespaceURI, "path"));
    path.setAttribute("d", outline);
    path.style.setProperty("--mask", colour);
  }
  element.querySelector(".name").textContent = element.title = item.image;
  const use = $("used").hidden ? "" : item.used ? " · used" : " · not used";
  element.querySelector(".about").textContent = item.isOwn
    ? `your own label · ${item.source}`
    : `doubt ${item.doubt.toFixed(2)} · ${svg.children.length ? item.source : "nothing found"}${use}`;
  element.querySelector(".choices").hidden = item.isOwn;
  return element;
}

function showDecisions() {
  for (const button of document.querySelectorAll("#review [data-decision]")) {
    const { key } = shown[button.closest(".card").dataset.index];
    button.ariaPressed = decisions.get(key) === button.dataset.decision;
  }
  const count = items.filter(({ key }) => decisions.has(key)).length;
  $("save").textContent = `Save ${count} decision${count === 1 ? "" : "s"}`;
  $("save").disabled = !count;
}

function showUpTo(count) {
  while (gallery.children.length < Math.min(count, shown.length)) {
    gallery.append(card(gallery.children.length, false));
  }
  showDecisions();
}

function filter() {
  const allows = (id, value) => !$(id).value || $(id).value === String(value);
  shown = items.filter((item) =>
    allows("source", item.source) && allows("used", item.used) &&
    allows("decided", decisions.get(item.key) ?? (item.isOwn ? "" : "none")));
  $("count").value = `${shown.length.toLocaleString()} of ${items.length.toLocaleString()}`;
  current = 0;
  inView.disconnect();
  gallery.replaceChildren();
  showUpTo(PAGE);
}

function moveTo(index) {
  current = Math.max(0, Math.min(index, shown.length - 1));
  if ($("zoom").open) $("zoom").replaceChildren(card(current, true));
  showUpTo(current + PAGE / 2);
  ($("zoom").firstElementChild ?? gallery.children[current]).focus();
}

function decide(decision) {
  const item = shown[current];
  if (item.isOwn) return;
  history.push([item, decisions.get(item.key)]);
  record(item, decision);
}

function undo() {
  const [item, before] = history.pop() ?? [];
  if (!item) return;
  record(item, before);
  if (shown.includes(item)) moveTo(shown.indexOf(item));
}

function record({ key }, decision) {
  if (decision) decisions.set(key, decision);
  else decisions.delete(key);
  showDecisions();
  try {
    localStorage.setItem(storageKey, JSON.stringify([...decisions]));
  } catch {
    window.onbeforeunload = (event) => event.preventDefault(); // they last only as long as the page
  }
}

function toggleZoom() {
  if ($("zoom").open) {
    $("zoom").close();
    $("zoom").replaceChildren();
  } else {
    $("zoom").showModal();
  }
  moveTo(current);
}

function save() {
  const run = decodeURIComponent(new URL(".", location.href).pathname).replace(/^\/(?=\w:)/, "");
  const images = items.filter(({ key }) => decisions.has(key))
    .map(({ image, name, mask, key }) => ({ image, name, mask, decision: decisions.get(key) }));
  const content = JSON.stringify({ ...data.header, run, images }, null, 1);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type: "application/json" }));
  link.download = "decisions.json";
  link.click();
}

$("review").addEventListener("click", ({ target }) => {
  if (target === $("zoom")) return toggleZoom();
  const element = target.closest(".card");
  if (!element) return;
  current = Number(element.dataset.index);
  const { decision } = target.dataset;
  if (decision) decide(decisions.get(shown[current].key) === decision ? null : decision);
  else if (target.closest(".picture")) toggleZoom();
});
gallery.addEventListener("focusin", ({ target }) => {
  current = Number(target.closest(".card").dataset.index);
});
$("zoom").addEventListener("cancel", (event) => {
  event.preventDefault();
  toggleZoom();
});
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !shown.length) return;
  if (event.target.matches("select")) return;
  const key = event.key.toLowerCase();
  const isOnCard = Boolean(event.target.closest(".card"));
  const row = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
  const steps = { arrowleft: -1, arrowright: 1, ...(isOnCard && { arrowup: -row, arrowdown: row }) };
  if (key === "o" || key === "f") $(key === "o" ? "outlines" : "fills").click();
  else if (key === "u") undo();
  else if (!(key in steps || key in KEYS || key === "z")) return;
  else if (!isOnCard) moveTo(current); // never decide about a label that is not in view
  else if (key in steps) moveTo(current + steps[key]);
  else if (key === "z") toggleZoom();
  else if (!event.repeat) {
    decide(KEYS[key]);
    moveTo(current + 1);
  }
  event.preventDefault();
});
for (const id of ["source", "used", "decided"]) $(id).addEventListener("change", filter);
for (const id of ["outlines", "fills"]) {
  const apply = () => $("review").classList.toggle(id, $(id).checked);
  $(id).addEventListener("change", apply);
  apply();
}
$("save").addEventListener("click", save);
window.addEventListener("storage", () => { // the same report, in another tab
  decisions = stored() ?? decisions;
  showDecisions();
});
new IntersectionObserver(([end]) => end.isIntersecting && showUpTo(gallery.children.length + PAGE), {
  rootMargin: "600px",
}).observe($("more"));
filter();
