const PAGE = 48;
const SHARP_GRID = 400; // a coarser thumbnail gives way to the original file, if that is there

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const items = data.items.map(([image, link, source, doubt, used, width, height, paths, webp]) => ({
  image, link, source, doubt, used, width, height, paths, webp,
  isOwn: source === "mask" || source === "empty",
}));
const gallery = $("gallery");
let shown = [];
let current = 0;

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
  return element;
}

function showUpTo(count) {
  while (gallery.children.length < Math.min(count, shown.length)) {
    gallery.append(card(gallery.children.length, false));
  }
}

function filter() {
  const allows = (id, value) => !$(id).value || $(id).value === String(value);
  shown = items.filter((item) => allows("source", item.source) && allows("used", item.used));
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
  if (event.ctrlKey || event.metaKey || event.altKey || !shown.length) return;
  if (event.target.matches("select")) return;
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
for (const id of ["outlines", "fills"]) {
  const apply = () => $("review").classList.toggle(id, $(id).checked);
  $(id).addEventListener("change", apply);
  apply();
}
new IntersectionObserver(([end]) => end.isIntersecting && showUpTo(gallery.children.length + PAGE), {
  rootMargin: "600px",
}).observe($("more"));
filter();
