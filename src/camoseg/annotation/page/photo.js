// Draws the photo: its overview, and sharper tiles where the overview is too coarse.

import { $ } from "./dom.js";
import { changed, onChange, state } from "./state.js";
import { clearedContext, viewport, visibleBox } from "./viewport.js";

const TILES_KEPT = 200;
const MOST_LOADING = 3; // the browser has six connections, and clicks must not wait for one
const PIXELATED_FROM = 6; // screen pixels to an image pixel

const canvas = $("#photo");
const tiles = new Map(); // by path, least recently drawn first; null while loading
let [loading, arrived, drawn] = [0, 0, ""];

export async function loadPicture(path) {
  const picture = Object.assign(new Image(), { src: `api/${path}` });
  await picture.decode();
  return picture;
}

function tileAt(path) {
  if (!tiles.has(path)) {
    if (loading >= MOST_LOADING) return null;
    loading++;
    loadPicture(path)
      .then((picture) => tiles.set(path, picture), () => {}) // the overview stands in for it
      .finally(() => {
        loading--;
        arrived++;
        changed();
      });
  }
  const picture = tiles.get(path) ?? null;
  tiles.delete(path);
  tiles.set(path, picture);
  if (tiles.size > TILES_KEPT) tiles.delete(tiles.keys().next().value);
  return picture;
}

function drawTiles(context, { number, size: [height, width], tile, overview }) {
  const scale = viewport.scale * devicePixelRatio;
  if (Math.min(scale, 1) <= overview.naturalWidth / width) return;
  const level = Math.max(Math.floor(-Math.log2(scale)), 0);
  const side = tile * 2 ** level;
  const [left, top, right, bottom] = visibleBox().map((value) => value / side);
  for (let row = Math.floor(top); row < bottom; row++) {
    for (let column = Math.floor(left); column < right; column++) {
      const picture = tileAt(`images/${number}/tiles/${level}/${column}/${row}`);
      const [x, y] = [column * side, row * side];
      if (picture) context.drawImage(picture, x, y, Math.min(side, width - x), Math.min(side, height - y));
    }
  }
}

onChange(() => {
  const { sheet } = state;
  const [brightness, contrast] = ["#brightness", "#contrast"].map((slider) => 2 ** $(slider).value);
  canvas.style.filter = brightness === 1 && contrast === 1 ? "" : `brightness(${brightness}) contrast(${contrast})`;
  const wanted = JSON.stringify([sheet?.number, viewport, arrived, canvas.clientWidth, canvas.clientHeight]);
  if (wanted === drawn) return;
  drawn = wanted;
  const context = clearedContext(canvas);
  if (!sheet) return;
  context.imageSmoothingEnabled = viewport.scale < PIXELATED_FROM;
  context.imageSmoothingQuality = "high";
  context.drawImage(sheet.overview, 0, 0, sheet.size[1], sheet.size[0]);
  drawTiles(context, sheet);
});
