/** What Python sends, and what a host offers. The other side is `cellfathom.explorer`. */

/** An array as deflated little-endian codes in base64. A value is `low + code * step`; the top code means missing. */
export interface Packed {
  bytes: 1 | 2 | 4;
  low: number;
  step: number;
  data: string;
}

export interface Channel {
  codes: Uint8Array | Uint16Array | Uint32Array;
  missing: number;
  low: number;
  step: number;
}

/** 1 for each cell that is included. */
export type Mask = Uint8Array;

/** `positions` and `landmarks` name arrays: x and y of each cell, and the cell that stands for it on this level. */
export interface Level {
  name: string;
  positions: string;
  landmarks?: string;
}

export interface Embedding {
  name: string;
  /** From single cells up to the overview. */
  levels: Level[];
}

export interface Feature {
  mod: string;
  name: string;
}

export interface Marker extends Feature {
  auc: number;
  /** Null for scaled values, which have no zero. */
  pctIn: number | null;
  pctOut: number | null;
  /** For a peak, its linked or nearest gene. */
  gene?: string | null;
}

export interface Contribution extends Feature {
  value: number;
  /** Whether the feature is higher in the group than in all cells. Its lack can pull too. */
  isHigh: boolean;
}

export interface Group {
  label: string;
  colour: string;
  size: number;
  /** Tells `cf.read_annotations` whether the group still has these cells. */
  fingerprint: string;
  markers?: Marker[];
  shapley?: Contribution[];
  flags?: string[];
}

export interface Grouping {
  name: string;
  array: string;
  groups: Group[];
}

export interface Quantity {
  name: string;
  array: string;
}

export interface Modality {
  name: string;
  title: string;
  /** The array of each cell's weight in the integration, and its mean. */
  weights?: string;
  meanWeight?: number;
  denoised: boolean;
}

export interface Section {
  title: string;
  rows: [string, string][];
}

export interface Manifest {
  title: string;
  /** The cells in the arrays: fewer than `nTotal` if they are a sample. */
  nCells: number;
  nTotal: number;
  embeddings: Embedding[];
  groupings: Grouping[];
  quantities: Quantity[];
  modalities: Modality[];
  summary: Section[];
  notes: string[];
}

/** Markers of the first set of cells, and of the second. */
export type Contrast = [Marker[], Marker[]];

/** A name that the user gave to some cells. */
export interface Naming {
  id: string;
  name: string;
  size: number;
  bits: string;
  /** The column and label, if the cells are a whole group. */
  origin?: [column: string, group: string, fingerprint?: string];
}

export interface Host {
  manifest: Manifest;
  /** Which features can be searched and contrasted, as a phrase. */
  reach: string;
  array(name: string): Promise<Channel>;
  barcodes(): Promise<string[]>;
  search(text: string): Promise<Feature[]>;
  canDenoise(feature: Feature): boolean;
  /** Null for a feature whose values the host does not have. */
  features(features: Feature[], denoised: boolean): Promise<(Channel | null)[]>;
  contrast(first: Mask, second: Mask): Promise<Contrast>;
  names: Naming[];
  saveNames(names: Naming[]): Promise<void>;
  /** These need Python. The viewer sets `onWarning`, to hear what Python warns of. */
  onWarning?(text: string): void;
  select?(cells: Mask | null): Promise<void>;
  drillDown?(cells: Mask): Promise<{ embedding: Embedding; grouping: Grouping }>;
}
