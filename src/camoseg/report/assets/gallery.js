const PAGE = 48;
const SHARP_GRID = 400; // a coarser thumbnail gives way to the original file, if that is there

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const folded = (text) => text.normalize("NFC").toLowerCase();
const items = data.items.map(([image, link, source, doubt, used, width, height, strokes, webp]) => ({
  image, link, source, doubt, used, width, height, strokes, webp,
  key: folded(image),
  isOwn: source === "mask" || source === "empty",
}));
const gallery = $("gallery");
let shown = [];
let current = 0;
let clips = 0;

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

// The same elements as the macro `outlined` in parts.html.
function draw(svg, { width, height, strokes }) {
  function add(parent, name, attributes) {
    const element = parent.appendChild(document.createElementNS(svg.namespaceURI, name));
    for (const pair of Object.entries(attributes)) element.setAttribute(...pair);
    return element;
  }
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  for (const [kind, colour, d] of strokes) {
    const group = add(svg, "g", { class: kind });
    group.style.setProperty("--mask", colour);
    if (kind !== "ring") add(group, "path", { class: "area", d });
    const line = add(group, "path", { class: "line", d });
    if (kind === "apart" || kind === "speck") {
      const clip = add(group, "clipPath", { id: `outside-${++clips}` });
      add(clip, "path", { d: `M-99-99H9999V9999H-99z${d}` });
      line.setAttribute("clip-path", `url(#${clip.id})`);
    }
  }
}

function card(index, isZoomed) {
  const item = shown[index];
  const element = $("card").content.firstElementChild.cloneNode(true);
  const image = element.querySelector("img");
  image.src = `data:image/webp;base64,${item.webp}`;
  if (isZoomed) showOriginal(image, item);
  else if (Math.max(item.width, item.height) < SHARP_GRID && index >= PAGE) inView.observe(element);
  element.dataset.index = index;
  draw(element.querySelector("svg"), item);
  element.querySelector(".name").textContent = element.title = item.image;
  const use = $("used").hidden ? "" : item.used ? " · used" : " · not\u00a0used";
  const what = item.strokes.length || item.isOwn ? data.sources[item.source] : "nothing found";
  element.querySelector(".about").textContent = item.isOwn
    ? what
    : `doubt ${item.doubt.toFixed(2)} · ${what}${use}`;
  return element;
}

function showUpTo(count) {
  while (gallery.children.length < Math.min(count, shown.length)) {
    gallery.append(card(gallery.children.length, false));
  }
}

// An observer reports only changes, so this one is asked afresh for as long as the end is near.
const nearEnd = new IntersectionObserver(
  (changes) => changes.at(-1).isIntersecting && gallery.children.length < shown.length && showMore(),
  { rootMargin: "600px" },
);

function showMore() {
  showUpTo(gallery.children.length + PAGE);
  nearEnd.disconnect();
  nearEnd.observe($("more"));
}

function filter() {
  const allows = (id, value) => !$(id).value || $(id).value === String(value);
  const words = folded($("search").value).split(/\s+/);
  shown = items.filter(
    ({ source, used, key }) =>
      allows("source", source) && allows("used", used) && words.every((word) => key.includes(word)),
  );
  $("count").value = `${shown.length.toLocaleString()} of ${items.length.toLocaleString()}`;
  $("none").hidden = shown.length > 0;
  current = 0;
  if ($("start").getBoundingClientRect().top < 0) $("start").scrollIntoView();
  inView.disconnect();
  gallery.replaceChildren();
  showMore();
}

function moveTo(index) {
  current = Math.max(0, Math.min(index, shown.length - 1));
  if ($("zoom").open) $("zoom").replaceChildren(card(current, true));
  showUpTo(current + PAGE / 2);
  ($("zoom").firstElementChild ?? gallery.children[current]).focus();
}

function closeZoom() {
  const index = current; // closing returns the focus to the card that was zoomed first
  $("zoom").close();
  $("zoom").replaceChildren();
  moveTo(index);
}

function toggleZoom() {
  if ($("zoom").open) return closeZoom();
  $("zoom").showModal();
  moveTo(current);
}

$("review").addEventListener("click", ({ target }) => {
  if (target === $("zoom")) return toggleZoom();
  const element = target.closest(".card");
  if (!element) return;
  current = Number(element.dataset.index);
  if (target.closest(".picture")) toggleZoom();
});
gallery.addEventListener("focusin", ({ target }) => {
  current = Number(target.closest(".card").dataset.index);
});
$("zoom").addEventListener("cancel", (event) => {
  event.preventDefault();
  toggleZoom();
});
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("select, #search")) return;
  if (event.key === "/" && !$("zoom").open) {
    event.preventDefault();
    $("search").focus();
    return $("search").select();
  }
  if (!shown.length) return;
  const key = event.key.toLowerCase();
  const isOnCard = Boolean(event.target.closest(".card"));
  const row = getComputedStyle(gallery).gridTemplateColumns.split(" ").length;
  const steps = { arrowleft: -1, arrowright: 1, ...(isOnCard && { arrowup: -row, arrowdown: row }) };
  if (key === "o" || key === "f") $(key === "o" ? "outlines" : "fills").click();
  else if (!(key in steps || key === "z")) return;
  else if (!isOnCard) moveTo(current);
  else if (key === "z") toggleZoom();
  else moveTo(current + steps[key]);
  event.preventDefault();
});
for (const id of ["source", "used"]) $(id).addEventListener("change", filter);
$("search").addEventListener("input", filter);
for (const id of ["outlines", "fills"]) {
  const apply = () => $("review").classList.toggle(id, $(id).checked);
  $(id).addEventListener("change", apply);
  apply();
}
filter();
