import { type Point, panned, zoomed } from "./camera";
import type { Stage } from "./stage";

export interface Gestures {
  hover(point: Point | null): void;
  click(point: Point, withShift: boolean): void;
  /** The lasso so far. It is empty when there is none. */
  trace(polygon: Point[]): void;
  lasso(polygon: Point[], withShift: boolean): void;
}

const CLICK_PIXELS = 5;

/** Dragging draws a lasso, or pans with Alt or another button. The wheel zooms. Returns how to stop listening. */
export function listen(canvas: HTMLCanvasElement, stage: Stage, on: Gestures): () => void {
  const listening = new AbortController();
  const options = { signal: listening.signal, passive: false };
  const pointOf = (event: MouseEvent): Point => [event.offsetX, event.offsetY];
  const gap = (a: Point, b: Point) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  let path: Point[] = [];
  let isPanning = false;

  const down = (event: PointerEvent) => {
    canvas.setPointerCapture(event.pointerId);
    path = [pointOf(event)];
    isPanning = event.altKey || event.button !== 0;
    on.hover(null);
  };
  const move = (event: PointerEvent) => {
    const [point, last] = [pointOf(event), path.at(-1)];
    if (!last) {
      on.hover(point);
    } else if (isPanning) {
      stage.move(panned(stage.camera, point[0] - last[0], point[1] - last[1]));
      path = [point];
    } else if (gap(point, last) > CLICK_PIXELS) {
      path = [...path, point];
      on.trace(path);
    }
  };
  const cancel = () => {
    path = [];
    on.trace(path);
    on.hover(null);
  };
  const up = (event: PointerEvent) => {
    if (!isPanning && path.length > 2) on.lasso(path, event.shiftKey);
    if (!isPanning && path.length === 1) on.click(path[0], event.shiftKey);
    cancel();
  };
  const wheel = (event: WheelEvent) => {
    // In a notebook the wheel belongs to the page until the map has been clicked.
    const canScrollPast = canvas.closest(".cf-embedded") && !canvas.closest(".cellfathom:focus-within");
    if (canScrollPast && !event.ctrlKey) return;
    event.preventDefault();
    stage.move(
      zoomed(stage.camera, stage.size, pointOf(event), Math.exp(-event.deltaY * (event.ctrlKey ? 0.01 : 0.002))),
    );
    on.hover(null);
  };
  const noMenu = (event: Event) => {
    event.preventDefault();
    event.stopPropagation();
  };

  canvas.addEventListener("pointerdown", down, options);
  canvas.addEventListener("pointermove", move, options);
  canvas.addEventListener("pointerup", up, options);
  canvas.addEventListener("pointercancel", cancel, options);
  canvas.addEventListener("pointerleave", cancel, options);
  canvas.addEventListener("wheel", wheel, options);
  canvas.addEventListener("contextmenu", noMenu, options);
  return () => listening.abort();
}
