import { render } from "preact";
import { useMemo } from "preact/hooks";
import { styleMarks } from "../map/marks";
import { Explorer } from "../model/explorer";
import type { Host } from "../model/types";
import { ColourPicker } from "./ColourPicker";
import type { Props } from "./common";
import { Header } from "./Header";
import { Legend, Scale } from "./Legend";
import { MapView } from "./MapView";
import { Summary } from "./Summary";
import { Why } from "./Why";

function Workspace({ explorer }: Props) {
  const { scene, from } = explorer.step;
  const [labels, paint, first, second] = [
    explorer.labels.value,
    explorer.paint.value,
    explorer.first.value,
    explorer.second.value,
  ];
  const marks = useMemo(() => {
    const selected = [first, second].flatMap((selection) => (selection && first !== from ? [selection.cells] : []));
    return styleMarks(scene, labels, paint, selected);
  }, [scene, from, labels, paint, first, second]);
  return (
    <div class="cf-workspace">
      <Header explorer={explorer} />
      <aside class="cf-side" aria-label="Colours">
        <ColourPicker explorer={explorer} />
        <Scale explorer={explorer} marks={marks} />
        <Legend explorer={explorer} />
      </aside>
      <MapView explorer={explorer} marks={marks} />
      <aside class="cf-panel" aria-label="Details" key={first?.id}>
        {first ? <Why explorer={explorer} first={first} second={second} /> : <Summary explorer={explorer} />}
      </aside>
    </div>
  );
}

function App({ explorer }: Props) {
  if (explorer.trail.value.length) return <Workspace explorer={explorer} />;
  return <p class="cf-empty">{explorer.problem.value || "Loading…"}</p>;
}

/** Show the viewer in an element. Returns how to remove it. */
export function mount(element: HTMLElement, host: Host): () => void {
  element.classList.add("cellfathom");
  render(<App explorer={new Explorer(host)} />, element);
  return () => render(null, element);
}
