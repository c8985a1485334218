// An area is a set of an image's pixels, which are numbered row by row. It is a sorted array that
// has each run's first pixel and the pixel after its last. Areas are never changed in place.

export function fromCounts(counts) {
  let position = 0;
  return counts.slice(0, counts.length - (counts.length % 2)).map((count) => (position += count));
}

export const toCounts = (area, [height, width]) =>
  [...area, height * width].map((edge, index) => edge - (area[index - 1] ?? 0));

function combine(first, second, rule) {
  const edges = [];
  for (let i = 0, j = 0; i < first.length || j < second.length; ) {
    const edge = Math.min(first[i] ?? Infinity, second[j] ?? Infinity);
    while (first[i] === edge) i++;
    while (second[j] === edge) j++;
    if (rule(i % 2 === 1, j % 2 === 1) !== (edges.length % 2 === 1)) edges.push(edge);
  }
  return edges;
}

export const union = (first, second) => combine(first, second, (a, b) => a || b);

export const difference = (first, second) => combine(first, second, (a, b) => a && !b);

export const isSame = (first, second) =>
  first.length === second.length && first.every((edge, index) => edge === second[index]);

export function contains(area, [x, y], width) {
  const pixel = Math.floor(y) * width + Math.floor(x);
  return area.findIndex((edge) => edge > pixel) % 2 === 1;
}

/** The pixels that a round brush covers on its way from one point to another. */
export function stroke([x0, y0], [x1, y1], radius, [height, width]) {
  const top = Math.max(Math.floor(Math.min(y0, y1) - radius), 0);
  const bottom = Math.min(Math.ceil(Math.max(y0, y1) + radius), height);
  const steps = Math.ceil(Math.hypot(x1 - x0, y1 - y0) / (radius / 4)) || 1;
  const edges = [];
  for (let row = top; row < bottom; row++) {
    let [left, right] = [width, 0];
    for (let step = 0; step <= steps; step++) {
      const [x, y] = [x0 + ((x1 - x0) * step) / steps, y0 + ((y1 - y0) * step) / steps];
      const reach = Math.sqrt(radius ** 2 - (row + 0.5 - y) ** 2); // NaN if it misses the row
      if (reach >= 0) [left, right] = [Math.min(left, x - reach), Math.max(right, x + reach)];
    }
    [left, right] = [Math.max(Math.round(left), 0), Math.min(Math.round(right), width)];
    if (left < right) edges.push(row * width + left, row * width + right);
  }
  return union(edges, []); // joins the runs that meet at a row's end
}

function forEachRun(area, width, visit) {
  for (let index = 0; index < area.length; index += 2) {
    for (let start = area[index]; start < area[index + 1]; ) {
      const row = Math.floor(start / width);
      const stop = Math.min(area[index + 1], (row + 1) * width);
      visit(row, start - row * width, stop - row * width);
      start = stop;
    }
  }
}

const traced = new WeakMap();

/** A path along the pixels' edges, in the image's coordinates, to fill or to stroke. */
export function pathOf(area, width) {
  if (!traced.has(area)) traced.set(area, trace(area, width));
  return traced.get(area);
}

function trace(area, width) {
  // Each stretch of the boundary leads from one pixel corner to another, clockwise round the area.
  const leads = new Map();
  const corner = (x, y) => y * (width + 1) + x;
  const lead = (from, to) => leads.set(from, [...(leads.get(from) ?? []), to]);
  const lowered = area.map((edge) => edge + width);
  forEachRun(area, width, (y, left, right) => {
    lead(corner(left, y + 1), corner(left, y));
    lead(corner(right, y), corner(right, y + 1));
  });
  forEachRun(difference(area, lowered), width, (y, left, right) => lead(corner(left, y), corner(right, y)));
  forEachRun(difference(lowered, area), width, (y, left, right) => lead(corner(right, y), corner(left, y)));

  const path = new Path2D();
  const place = (at) => [at % (width + 1), Math.floor(at / (width + 1))];
  for (const [first, unused] of leads) {
    if (!unused.length) continue;
    path.moveTo(...place(first));
    for (let at = unused.pop(); at !== undefined; at = leads.get(at).pop()) path.lineTo(...place(at));
  }
  return path;
}
