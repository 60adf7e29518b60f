/** What lies on top of the canvas. */
import type { Signal } from "@preact/signals";
import { useMemo } from "preact/hooks";
import type { Point } from "../map/camera";
import { anchors, placeCaptions } from "../map/captions";
import type { Marks } from "../map/marks";
import type { Hit, Stage } from "../map/stage";
import { groupId, groupTitle } from "../model/selection";
import { brief, cells, type Props, Swatch, useLoaded } from "./common";

export type Hover = Hit & { point: Point };

interface CaptionProps extends Props {
  stage: Stage;
  marks: Marks;
  surroundings: Marks | null;
  pick(group: number, isInView: boolean, asSecond: boolean): void;
}

export function Captions({ explorer, stage, marks, surroundings, pick }: CaptionProps) {
  const present = useMemo(() => anchors(marks), [marks]);
  const around = useMemo(() => (surroundings ? anchors(surroundings) : []), [surroundings]);
  const [view, grouping] = [stage.resting.value, explorer.labels.value?.grouping];
  if (!view || !grouping || !stage.canvas) return null;
  const { nCells, nTotal } = explorer.host.manifest;
  // A few strays of a group that lies elsewhere do not get its name.
  const inView = present.filter(
    ({ group, size }) =>
      !surroundings || size > 0.1 * Math.min((grouping.groups[group].size * nCells) / nTotal, marks.scene.nCells),
  );
  const isInView = (group: number) => inView.some((anchor) => anchor.group === group);
  const captions = placeCaptions(
    [...inView, ...around.filter(({ group }) => !isInView(group))],
    (group) => explorer.labelOf(grouping, grouping.groups[group]),
    `600 12px ${getComputedStyle(stage.canvas).fontFamily}`,
    view.camera,
    view.size,
  );
  return (
    <div class="cf-captions">
      {captions.map(({ group, text, x, y, width }) => (
        <button
          type="button"
          key={group}
          class={isInView(group) ? "" : "cf-outside"}
          style={{ left: `${x}px`, top: `${y}px`, width: `${width}px` }}
          onClick={(event) => pick(group, isInView(group), event.shiftKey)}
        >
          <Swatch colour={grouping.groups[group].colour} />
          <span>{text}</span>
        </button>
      ))}
    </div>
  );
}

export function Lasso({ polygon }: { polygon: Signal<Point[]> }) {
  return (
    <svg class="cf-lasso" aria-hidden="true">
      <polygon points={polygon.value.join(" ")} />
    </svg>
  );
}

export function Tooltip({ explorer, stage, hover }: Props & { stage: Stage; hover: Signal<Hover | null> }) {
  const scene = hover.value?.marks.scene;
  const isCell = !!scene && !scene.radius;
  const barcodes = useLoaded(async () => (isCell ? explorer.host.barcodes() : []), [isCell]).value;
  if (!hover.value || !scene) return null;
  const { marks, mark, point } = hover.value;
  const grouping = explorer.labels.value?.grouping;
  const group = grouping?.groups[marks.groups[mark]];
  const value = marks.values?.[mark];
  const flip = (at: number, side: number) => (at > side / 2 ? "calc(-100% - 12px)" : "12px");
  const translate = `${flip(point[0], stage.size.width)} ${flip(point[1], stage.size.height)}`;
  return (
    <div role="tooltip" style={{ left: `${point[0]}px`, top: `${point[1]}px`, translate }}>
      {grouping && group && (
        <b>
          <Swatch colour={group.colour} /> {explorer.nameOf(groupId(grouping, group)) ?? groupTitle(grouping, group)}
        </b>
      )}
      {value !== undefined && (
        <span>
          {explorer.paint.value?.name}: {Number.isNaN(value) ? "not measured" : brief(value)}
        </span>
      )}
      <small>{isCell ? barcodes?.[scene.cell[mark]] : `Stands for ${cells(scene.influence[mark])}`}</small>
    </div>
  );
}
