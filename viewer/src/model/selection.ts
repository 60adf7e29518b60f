import { count, maskOf, toBits } from "./arrays";
import type { Channel, Group, Grouping, Mask, Naming } from "./types";

export interface Selection {
  id: string;
  title: string;
  cells: Mask;
  size: number;
  /** The cells that it is set against unless a second selection is made. Cells without a label take no part. */
  rest(): Mask;
  origin?: Naming["origin"];
  group?: Group;
}

export function groupId(grouping: Grouping, group: Group): string {
  return JSON.stringify([grouping.name, group.label, group.fingerprint]);
}

export function groupTitle(grouping: Grouping, group: Group): string {
  if (!/^\d+$/.test(group.label)) return group.label;
  const isMain = /^(integrated_cluster|clusters?|leiden|louvain)$/i.test(grouping.name);
  return `${isMain ? "Cluster" : grouping.name.replace(/_cluster$/, " cluster")} ${group.label}`;
}

export function selectGroup(grouping: Grouping, { codes, missing }: Channel, code: number): Selection {
  const group = grouping.groups[code];
  return {
    id: groupId(grouping, group),
    title: groupTitle(grouping, group),
    cells: maskOf(codes.length, (cell) => codes[cell] === code),
    size: group.size,
    rest: () => maskOf(codes.length, (cell) => codes[cell] !== code && codes[cell] !== missing),
    origin: [grouping.name, group.label, group.fingerprint],
    group,
  };
}

export function selectCells(title: string, cells: Mask, id = `${Date.now()} ${Math.random()}`): Selection {
  return { id, title, cells, size: count(cells), rest: () => cells.map((included) => 1 - included) };
}

/** The two sides of a contrast. Cells that are in both selections take no part. */
export function sides(first: Selection, second: Selection | null): [Mask, Mask] {
  if (!second) return [first.cells, first.rest()];
  const without = (a: Mask, b: Mask) => a.map((included, cell) => included & ~b[cell]);
  return [without(first.cells, second.cells), without(second.cells, first.cells)];
}

/** The names with one set, or removed if it is empty. Larger sets come first, so that a subset keeps its own name. */
export function renamed(names: Naming[], { id, size, cells, origin }: Selection, name: string): Naming[] {
  const others = names.filter((naming) => naming.id !== id);
  return name ? [...others, { id, name, size, bits: toBits(cells), origin }].sort((a, b) => b.size - a.size) : others;
}
