import { useSignal } from "@preact/signals";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Point } from "../map/camera";
import { listen } from "../map/gestures";
import { type Marks, styleSurroundings } from "../map/marks";
import { Stage } from "../map/stage";
import { cells, type Props, whole } from "./common";
import { Captions, type Hover, Lasso, Tooltip } from "./Overlays";

function Controls({ explorer, stage }: Props & { stage: Stage }) {
  const { embedding, level } = explorer.step;
  const { embeddings } = explorer.host.manifest;
  const levels = embedding.levels.map(({ name }, i) => (
    <button type="button" key={name} aria-pressed={i === level} onClick={() => explorer.showLevel(i)}>
      {name}
    </button>
  ));
  return (
    <div class="cf-controls">
      <select
        aria-label="Embedding"
        value={embeddings.indexOf(explorer.trail.value[0].embedding)}
        onChange={(event) => explorer.showEmbedding(embeddings[Number(event.currentTarget.value)])}
      >
        {embeddings.map(({ name }, i) => (
          <option key={name} value={i}>
            {name}
          </option>
        ))}
      </select>
      {levels.length > 1 && <div class="cf-choice">{levels.reverse()}</div>}
      <button type="button" class="cf-button" title="Undo zooming and panning" onClick={() => stage.reset()}>
        Fit
      </button>
    </div>
  );
}

function Status({ explorer }: Props) {
  const { scene } = explorer.step;
  const [problem, warning, busy] = [explorer.problem.value, explorer.warning.value, explorer.busy.value];
  return (
    <footer>
      <span role="status">
        {scene.radius && `${whole(scene.cell.length)} landmarks for `}
        {cells(scene.nCells)}
        {explorer.isSample && " of the sample"}
      </span>
      <span>Click or lasso to open · Shift to compare · Alt-drag to pan</span>
      {warning && <p role="note">{warning}</p>}
      {problem && <p role="alert">{problem}</p>}
      {busy && <p class="cf-busy">{busy}…</p>}
    </footer>
  );
}

export function MapView({ explorer, marks }: Props & { marks: Marks }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const stage = useMemo(() => new Stage(), []);
  const hover = useSignal<Hover | null>(null);
  const polygon = useSignal<Point[]>([]);
  const overview = explorer.trail.value[0].scene;
  const { scope } = explorer.step;
  const [labels, isPainted, second] = [explorer.labels.value, explorer.paint.value !== null, explorer.second.value];
  const surroundings = useMemo(
    () => scope && styleSurroundings(overview, scope, labels, isPainted, second?.cells),
    [overview, scope, labels, isPainted, second],
  );

  const pick = (group: number, isInView: boolean, asSecond: boolean) =>
    asSecond ? explorer.selectGroup(group, true) : explorer.openGroup(group, isInView);

  useLayoutEffect(() => stage.show(marks, surroundings), [stage, marks, surroundings]);
  useLayoutEffect(() => {
    const element = canvas.current;
    if (!element) return;
    stage.canvas = element;
    const observer = new ResizeObserver(() =>
      stage.resize({ width: element.clientWidth, height: element.clientHeight }),
    );
    observer.observe(element);
    const stop = listen(element, stage, {
      hover(point) {
        const hit = point && stage.resting.peek() && stage.hit(point);
        hover.value = hit ? { ...hit, point } : null;
      },
      click(point, withShift) {
        const hit = stage.hit(point);
        const group = hit?.marks.groups[hit.mark] ?? -1;
        if (group >= 0) pick(group, hit?.marks.scene === explorer.step.scene, withShift);
        else if (!hit) explorer.select(null, withShift);
      },
      trace(points) {
        polygon.value = points;
      },
      lasso: (points, withShift) => explorer.lasso(stage.enclosed(explorer.step.scene, points), withShift),
    });
    return () => {
      observer.disconnect();
      stop();
    };
  }, [stage]);

  return (
    <main class="cf-map">
      <Controls explorer={explorer} stage={stage} />
      <div class="cf-stage">
        <canvas ref={canvas} tabIndex={-1} aria-label="Map of the cells" />
        <Captions explorer={explorer} stage={stage} marks={marks} surroundings={surroundings} pick={pick} />
        <Lasso polygon={polygon} />
        <Tooltip explorer={explorer} stage={stage} hover={hover} />
      </div>
      <Status explorer={explorer} />
    </main>
  );
}
