/** The marks of one view. A mark is a cell, or a landmark with the cells in view that it stands for. */
import { radii, separate } from "./room";
import type { Channel, Mask } from "./types";

export interface Scene {
  /** For each cell its mark, or -1. */
  markOf: Int32Array;
  /** For each mark: the cell that gives it its place, the place, and how many cells it stands for. */
  cell: Int32Array;
  x: Float32Array;
  y: Float32Array;
  influence: Float32Array;
  /** In the map's units. Null if the marks are single cells. */
  radius: Float32Array | null;
  nCells: number;
}

export function buildScene(positions: Channel, landmarks: Channel | null, scope: Mask | null): Scene {
  const { codes, missing, low, step } = positions;
  const n = codes.length / 2;
  const markOf = new Int32Array(n).fill(-1);
  const markAt = new Int32Array(n).fill(-1);
  const cells = new Int32Array(n);
  const sizes = new Float32Array(n);
  let nMarks = 0;
  let nCells = 0;
  for (let cell = 0; cell < n; cell++) {
    const landmark = landmarks ? landmarks.codes[cell] : cell;
    if ((scope && !scope[cell]) || codes[2 * landmark] === missing) continue;
    if (markAt[landmark] < 0) {
      cells[nMarks] = landmark;
      markAt[landmark] = nMarks++;
    }
    markOf[cell] = markAt[landmark];
    sizes[markOf[cell]]++;
    nCells++;
  }
  const cell = cells.slice(0, nMarks);
  const axis = (offset: number) =>
    new Float32Array(nMarks).map((_, mark) => low + step * codes[2 * cell[mark] + offset]);
  const [x, y, influence] = [axis(0), axis(1), sizes.slice(0, nMarks)];
  const radius = landmarks && radii(x, y, influence, scope !== null);
  if (radius) separate(x, y, radius);
  return { markOf, cell, x, y, influence, radius, nCells };
}

/** For each mark the commonest label among its cells, or -1 if most have none. */
export function majority({ markOf, cell }: Scene, { codes, missing }: Channel, nGroups: number): Int32Array {
  const last = new Int32Array(cell.length).fill(-1);
  const previous = new Int32Array(markOf.length);
  for (let i = 0; i < markOf.length; i++) {
    if (markOf[i] < 0) continue;
    previous[i] = last[markOf[i]];
    last[markOf[i]] = i;
  }
  const votes = new Int32Array(nGroups + 1);
  const slot = (i: number) => (codes[i] === missing ? 0 : codes[i] + 1);
  return last.map((start) => {
    let best = slot(start);
    for (let i = start; i >= 0; i = previous[i]) if (++votes[slot(i)] > votes[best]) best = slot(i);
    for (let i = start; i >= 0; i = previous[i]) votes[slot(i)] = 0;
    return best - 1;
  });
}

/** For each mark the mean over its cells that have a value, or NaN. */
export function means({ markOf, cell }: Scene, { codes, missing, low, step }: Channel): Float32Array {
  const sums = new Float64Array(cell.length);
  const counts = new Float32Array(cell.length);
  for (let i = 0; i < markOf.length; i++) {
    if (markOf[i] < 0 || codes[i] === missing) continue;
    sums[markOf[i]] += codes[i];
    counts[markOf[i]]++;
  }
  return counts.map((n, mark) => low + (step * sums[mark]) / n);
}

/** For each mark the share of its cells that are in the mask. */
export function shares(scene: Scene, mask: Mask): Float32Array {
  return means(scene, { codes: mask, missing: 255, low: 0, step: 1 });
}
