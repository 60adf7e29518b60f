/** Statistics from histograms of codes, which is all that a file without Python can afford. */
import type { Channel, Contrast, Feature, Marker, Mask } from "./types";

const N_MARKERS = 20;
export const FEWEST_CELLS = 3;

/** How many of the cells have each code. Missing values are left out. */
export function tally({ codes, missing }: Channel, cells: Mask | null): Float64Array {
  const counts = new Float64Array(missing + 1);
  for (let cell = 0; cell < codes.length; cell++) counts[codes[cell]] += cells ? cells[cell] : 1;
  return counts.subarray(0, missing);
}

export function sum(values: Float64Array): number {
  return values.reduce((total, value) => total + value, 0);
}

export function quantile(counts: Float64Array, share: number): number {
  let left = share * sum(counts);
  return counts.findIndex((n) => {
    left -= n;
    return n > 0 && left <= 0;
  });
}

function moments(counts: Float64Array) {
  const n = sum(counts);
  const mean = sum(counts.map((k, code) => k * code)) / n;
  return { n, mean, variance: sum(counts.map((k, code) => k * (code - mean) ** 2)) / (n - 1) };
}

export function mean(channel: Channel, cells: Mask): number {
  return channel.low + channel.step * moments(tally(channel, cells)).mean;
}

function compare(channel: Channel, first: Mask, second: Mask) {
  const [ours, theirs] = [tally(channel, first), tally(channel, second)];
  const [a, b] = [moments(ours), moments(theirs)];
  let below = 0;
  let wins = 0;
  ours.forEach((n, code) => {
    wins += n * (below + theirs[code] / 2);
    below += theirs[code];
  });
  const welch = (a.mean - b.mean) / Math.sqrt(a.variance / a.n + b.variance / b.n + 1e-9);
  const hasZero = channel.low === 0;
  return {
    t: Math.min(a.n, b.n) >= FEWEST_CELLS ? welch : 0,
    auc: wins / (a.n * b.n),
    pctIn: hasZero ? 100 * (1 - ours[0] / a.n) : null,
    pctOut: hasZero ? 100 * (1 - theirs[0] / b.n) : null,
  };
}

/** Each side's markers in each modality, ranked by Welch's t. */
export function contrast(features: Feature[], channels: Channel[], first: Mask, second: Mask): Contrast {
  const rows = features.map((feature, i) => ({ ...feature, ...compare(channels[i], first, second) }));
  const mirrored = rows.map((row) => ({ ...row, t: -row.t, auc: 1 - row.auc, pctIn: row.pctOut, pctOut: row.pctIn }));
  const best = (side: (Marker & { t: number })[]) => {
    const ranked = side.filter((row) => row.t > 0).sort((a, b) => b.t - a.t);
    const mods = [...new Set(ranked.map((row) => row.mod))];
    return mods.flatMap((mod) => ranked.filter((row) => row.mod === mod).slice(0, N_MARKERS));
  };
  return [best(rows), best(mirrored)];
}
