import { annotationTable, download, selectionTable } from "../model/tables";
import type { Props } from "./common";

export function Header({ explorer }: Props) {
  const { host, isSample } = explorer;
  const [trail, first, names] = [explorer.trail.value, explorer.first.value, explorer.names.value];
  const save = (filename: string, table: (barcodes: string[]) => string[][]) =>
    explorer.act("Exporting", async () => download(filename, table(await host.barcodes())));
  return (
    <header class="cf-header">
      <h1 title={host.manifest.title}>
        <svg viewBox="0 0 20 20" aria-hidden="true">
          <circle cx="7" cy="7" r="6" fill="#0072b2" />
          <circle cx="15.5" cy="13" r="3.6" fill="#e69f00" />
          <circle cx="8.5" cy="17" r="2.3" fill="#009e73" />
        </svg>
        <span>{host.manifest.title}</span>
      </h1>
      <nav aria-label="Breadcrumbs">
        {trail.map(({ from, embedding, level }, depth) => (
          <button
            type="button"
            key={depth}
            aria-current={depth === trail.length - 1}
            onClick={() => explorer.back(depth)}
          >
            {from ? explorer.titleOf(from) : "All cells"}
            {from && embedding.levels.length > 1 && <small> {embedding.levels[level].name.toLowerCase()}</small>}
          </button>
        ))}
      </nav>
      <button
        type="button"
        class="cf-button"
        disabled={!first}
        title="The selected cells' barcodes, as CSV"
        onClick={() => first && save("selection.csv", (barcodes) => selectionTable(barcodes, first.cells))}
      >
        Export selection
      </button>
      <button
        type="button"
        class="cf-button"
        disabled={!names.length}
        title="The names that you gave, as CSV"
        onClick={() => save("annotations.csv", (barcodes) => annotationTable(barcodes, names, isSample))}
      >
        Export names
      </button>
    </header>
  );
}
