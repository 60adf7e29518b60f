/** The CSV files that `cf.read_annotations` reads. */
import { csvFormatRows } from "d3-dsv";
import { fromBits } from "./arrays";
import type { Mask, Naming } from "./types";

/** Text that a spreadsheet would run as a formula gets an apostrophe, as in every table that cellfathom writes. */
function inert(text: string): string {
  return text.replace(/^(?='*(\s*[=+\-@]|[\t\r]))/, "'");
}

export function selectionTable(barcodes: string[], cells: Mask): string[][] {
  return [["barcode"], ...barcodes.filter((_, cell) => cells[cell]).map((barcode) => [barcode])];
}

/** A row for each named cell. A sample also gets a row for each named group, which reaches the cells outside it. */
export function annotationTable(barcodes: string[], names: Naming[], isSample: boolean): string[][] {
  const masks = names.map((naming) => fromBits(naming.bits, barcodes.length));
  const cells = barcodes.flatMap((barcode, cell) => {
    const naming = names.findLast((_, i) => masks[i][cell]);
    return naming ? [[barcode, naming.name]] : [];
  });
  if (!isSample) return [["barcode", "annotation"], ...cells];
  const groups = names.flatMap(({ name, origin }) =>
    origin ? [["", name, origin[0], origin[1], origin[2] ?? ""]] : [],
  );
  return [
    ["barcode", "annotation", "column", "group", "fingerprint"],
    ...groups,
    ...cells.map((row) => [...row, "", "", ""]),
  ];
}

export function download(filename: string, rows: string[][]): void {
  const text = `\ufeff${csvFormatRows(rows.map((row) => row.map(inert)))}\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
