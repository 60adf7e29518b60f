/** Statistics from histograms of codes, which is all that a file without Python can afford. */
import type { Channel, Contrast, Feature, Marker, Mask } from "./types";

const N_MARKERS = 20;
export const FEWEST_CELLS = 3;
/** Chance takes less than one feature in a thousand this far. */
const LEAST_T = 3.3;
const LEAST_SEPARATION = 1 / 3;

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

function moments(counts: Float64Array, valueAt: (code: number) => number) {
  const n = sum(counts);
  const mean = sum(counts.map((k, code) => k * valueAt(code))) / n;
  return { n, mean, variance: sum(counts.map((k, code) => k * (valueAt(code) - mean) ** 2)) / (n - 1) };
}

export function mean(channel: Channel, cells: Mask): number {
  return moments(tally(channel, cells), (code) => channel.low + channel.step * code).mean;
}

/** Welch's t is taken on unlogged values, whose mean does not depend on depth as that of their logarithms does. */
function compare(channel: Channel, first: Mask, second: Mask) {
  const hasZero = channel.low === 0;
  const valueAt = (code: number) => (hasZero ? Math.expm1(channel.step * code) : code);
  const [ours, theirs] = [tally(channel, first), tally(channel, second)];
  const [a, b] = [moments(ours, valueAt), moments(theirs, valueAt)];
  let below = 0;
  let wins = 0;
  ours.forEach((n, code) => {
    wins += n * (below + theirs[code] / 2);
    below += theirs[code];
  });
  const smaller = Math.min(a.n, b.n);
  const welch = (a.mean - b.mean) / Math.sqrt(a.variance / a.n + b.variance / b.n + 1e-9);
  const nDetected = a.n - ours[0] + b.n - theirs[0];
  const oneCell = (a.mean * a.n + b.mean * b.n) / Math.max(nDetected, 1) / smaller + 1e-100;
  return {
    t: smaller >= FEWEST_CELLS ? welch : 0,
    auc: wins / (a.n * b.n),
    log2FoldChange: hasZero ? Math.log2((a.mean + oneCell) / (b.mean + oneCell)) : null,
    pctIn: hasZero ? 100 * (1 - ours[0] / a.n) : null,
    pctOut: hasZero ? 100 * (1 - theirs[0] / b.n) : null,
  };
}

/** The score of `core/markers/ranking.py`, with a bound on t in place of q. */
function specificity({ t, auc, log2FoldChange, pctOut }: ReturnType<typeof compare>): number {
  const separation = 2 * auc - 1;
  const isMarker = t > LEAST_T && separation > LEAST_SEPARATION * ((pctOut ?? 0) / 100) ** 2;
  return isMarker ? (log2FoldChange ?? 1) ** 2 * separation : 0;
}

/** Each side's markers in each modality, the most specific first. */
export function contrast(features: Feature[], channels: Channel[], first: Mask, second: Mask): Contrast {
  const rows = features.map((feature, i) => ({ ...feature, ...compare(channels[i], first, second) }));
  const mirrored = rows.map((row) => ({
    ...row,
    t: -row.t,
    auc: 1 - row.auc,
    log2FoldChange: row.log2FoldChange && -row.log2FoldChange,
    pctIn: row.pctOut,
    pctOut: row.pctIn,
  }));
  const best = (side: typeof rows): Marker[] => {
    const ranked = side.filter((row) => specificity(row) > 0).sort((a, b) => specificity(b) - specificity(a));
    const mods = [...new Set(ranked.map((row) => row.mod))];
    return mods.flatMap((mod) => ranked.filter((row) => row.mod === mod).slice(0, N_MARKERS));
  };
  return [best(rows), best(mirrored)];
}
