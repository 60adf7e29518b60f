/** How much room marks take. Lengths are in the map's units, so nothing here depends on the screen. */

export type Span = [number, number];

const N_BINS = 512;
const INK = 0.1; // the share of a square around the marks that they cover
const LARGEST_TYPICAL = 0.016; // radius, as a share of that square's side
const [MOST_TO_SEPARATE, ROUNDS] = [2_500, 60];

/** The range of some weighted values. With `trim`, a few strays far from the others do not count. */
export function span(values: Float32Array, weights: Float32Array, trim: boolean): Span {
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < values.length; i++) {
    low = Math.min(low, values[i]);
    high = Math.max(high, values[i]);
  }
  if (!trim || !(high > low)) return [low, high];
  const width = (high - low) / (N_BINS - 1);
  const below = new Float64Array(N_BINS);
  for (let i = 0; i < values.length; i++) below[Math.round((values[i] - low) / width)] += weights[i];
  for (let bin = 1; bin < N_BINS; bin++) below[bin] += below[bin - 1];
  const [from, to] = [0.04, 0.96].map((share) => low + width * below.findIndex((n) => n >= share * below[N_BINS - 1]));
  const margin = 0.2 * (to - from) + width;
  return [Math.max(low, from - margin), Math.min(high, to + margin)];
}

/** Radii that make each landmark's area proportional to its influence. */
export function radii(x: Float32Array, y: Float32Array, influence: Float32Array, trim: boolean): Float32Array {
  const side = Math.max(...[x, y].map((axis) => span(axis, influence, trim)).map(([low, high]) => high - low), 0.01);
  const typical = side * Math.min(Math.sqrt(INK / Math.PI / x.length), LARGEST_TYPICAL);
  const mean = influence.reduce((sum, n) => sum + n, 0) / x.length;
  return influence.map((n) => typical * Math.sqrt(n / mean));
}

/** Nudge overlapping discs apart, in place. Otherwise a tight cluster of any size would look like one landmark. */
export function separate(x: Float32Array, y: Float32Array, radius: Float32Array): void {
  if (x.length > MOST_TO_SEPARATE) return;
  const order = Array.from(x.keys());
  for (let round = 0; round < ROUNDS; round++) {
    const grown = Math.min((round + 1) / (0.75 * ROUNDS), 1); // discs that swell slowly keep their neighbours
    order.sort((a, b) => x[a] - radius[a] - (x[b] - radius[b]));
    for (let i = 0; i < order.length; i++) {
      const a = order[i];
      for (let j = i + 1; j < order.length && x[order[j]] - radius[order[j]] < x[a] + radius[a]; j++) {
        const b = order[j];
        const reach = grown * (radius[a] + radius[b]);
        const dy = y[b] - y[a] || 1e-3 * reach * Math.sin(b);
        if (Math.abs(dy) >= reach) continue;
        const dx = x[b] - x[a] || 1e-3 * reach * Math.cos(b);
        const push = reach / Math.sqrt(dx * dx + dy * dy) - 1;
        if (push <= 0) continue;
        const share = radius[b] ** 2 / (radius[a] ** 2 + radius[b] ** 2);
        x[a] -= dx * push * share;
        y[a] -= dy * push * share;
        x[b] += dx * push * (1 - share);
        y[b] += dy * push * (1 - share);
      }
    }
  }
}
