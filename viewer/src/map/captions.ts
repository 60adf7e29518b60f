/** Where the names of groups go on the map: no two overlap, and none hides a small group. */
import { type Camera, type Size, toScreen } from "./camera";
import type { Marks } from "./marks";

/** A group's middle, how far its core reaches from there, and some of its marks, all in the map's units. */
export interface Anchor {
  group: number;
  x: number;
  y: number;
  reach: number;
  /** The cells that its marks stand for. */
  size: number;
  marks: { x: number; y: number }[];
}

export interface Caption {
  group: number;
  text: string;
  x: number;
  y: number;
  width: number;
}

const [HEIGHT, WIDEST, PADDING] = [20, 170, 24];
const [MOST_GROUPS, MOST_MARKS] = [80, 100];
const DIRECTIONS = [
  [0, -1],
  [1, 0],
  [-1, 0],
  [0, 1],
  [0.8, -0.8],
  [-0.8, -0.8],
  [0.8, 0.8],
  [-0.8, 0.8],
];
const ruler = document.createElement("canvas").getContext("2d");

/** For each group, largest first, the mark nearest to all its others: unlike a mean, that lies within the group. */
export function anchors({ scene, groups, order }: Marks): Anchor[] {
  const { x, y, influence, radius } = scene;
  const members: { group: number; size: number; marks: number[] }[] = [];
  for (let i = 0; i < order.length; i++) {
    const group = groups[order[i]];
    if (group < 0) continue;
    members[group] ??= { group, size: 0, marks: [] };
    members[group].size += influence[order[i]];
    members[group].marks.push(order[i]);
  }
  const gap = (a: number, b: number) => Math.sqrt((x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2);
  const largest = Object.values(members)
    .sort((a, b) => b.size - a.size)
    .slice(0, MOST_GROUPS);
  return largest.map(({ group, size, marks }) => {
    const some = marks.filter((_, i) => i % Math.ceil(marks.length / MOST_MARKS) === 0);
    const costs = some.map((a) => some.reduce((sum, b) => sum + influence[b] * gap(a, b), 0));
    const middle = some[costs.indexOf(Math.min(...costs))];
    const gaps = Float32Array.from(some, (mark) => gap(middle, mark) + (radius?.[mark] ?? 0)).sort();
    const packed = radius ? Math.sqrt(marks.reduce((sum, mark) => sum + radius[mark] ** 2, 0)) : Infinity;
    const reach = Math.min(gaps[Math.floor(0.6 * gaps.length)], 1.1 * packed);
    return { group, x: x[middle], y: y[middle], reach, size, marks: some.map((mark) => ({ x: x[mark], y: y[mark] })) };
  });
}

/**
 * Captions in pixels: on a group if it is much larger than its caption, and otherwise on the side that covers least.
 * One that finds no room is left out until the user zooms in.
 */
export function placeCaptions(
  wanted: Anchor[],
  textOf: (group: number) => string,
  font: string,
  camera: Camera,
  size: Size,
): Caption[] {
  const placed: Caption[] = [];
  const ink = wanted.flatMap(({ marks }) =>
    marks.map(({ x, y }) => [...toScreen(camera, size, x, y), 1 / marks.length]),
  );
  if (ruler) ruler.font = font;
  for (const { group, ...anchor } of wanted) {
    const text = textOf(group);
    const width = Math.min(Math.ceil(ruler?.measureText(text).width ?? WIDEST) + PADDING, WIDEST);
    const [left, top] = toScreen(camera, size, anchor.x, anchor.y);
    const reach = anchor.reach * camera.scale;
    const hides = ({ x, y }: { x: number; y: number }) =>
      Math.abs(x - anchor.x) * camera.scale < width / 2 && Math.abs(y - anchor.y) * camera.scale < HEIGHT / 2;
    const isRoomy =
      Math.PI * reach * reach > 3.5 * width * HEIGHT && anchor.marks.filter(hides).length < 0.3 * anchor.marks.length;
    const clear = Math.min(reach, 26) + 4;
    const nearby = ink.filter(
      ([x, y]) => Math.abs(x - left) < width + 2 * clear && Math.abs(y - top) < HEIGHT + 2 * clear,
    );
    const covered = (x: number, y: number) =>
      nearby.reduce(
        (sum, [a, b, share]) =>
          Math.abs(a - x) < width / 2 + 5 && Math.abs(b - y) < HEIGHT / 2 + 5 ? sum + share : sum,
        0,
      );
    const sides = DIRECTIONS.map(([dx, dy]) => [left + dx * (clear + width / 2), top + dy * (clear + HEIGHT / 2)])
      .map(([x, y]) => ({ x, y, cost: covered(x, y) }))
      .sort((a, b) => a.cost - b.cost);
    const centre = { x: left, y: top };
    const free = (isRoomy ? [centre, ...sides] : [...sides, centre]).find(
      ({ x, y }) =>
        Math.abs(x - size.width / 2) < (size.width - width) / 2 &&
        Math.abs(y - size.height / 2) < (size.height - HEIGHT) / 2 &&
        placed.every(
          (other) => Math.abs(x - other.x) > (width + other.width) / 2 + 1 || Math.abs(y - other.y) > HEIGHT + 1,
        ),
    );
    if (free) placed.push({ group, text, width, x: free.x, y: free.y });
  }
  return placed;
}
