/** The viewer's state, and everything that the user can do to it. */
import { batch, signal } from "@preact/signals";
import { count, maskOf } from "./arrays";
import { buildScene, type Scene } from "./scene";
import { groupId, renamed, type Selection, selectCells, selectGroup } from "./selection";
import type { Channel, Embedding, Feature, Group, Grouping, Host, Level, Mask, Naming, Quantity } from "./types";

export interface Labels {
  grouping: Grouping;
  channel: Channel;
}

/** One breadcrumb. */
export interface Step {
  from: Selection | null;
  scope: Mask | null;
  embedding: Embedding;
  level: number;
  scene: Scene;
  /** The finer clusters that a drill-down in Python found here. */
  labels?: Labels;
}

export interface Paint {
  name: string;
  channel: Channel;
  feature?: Feature;
  denoised?: boolean;
}

const FEWEST_TO_LAY_OUT = 20;

export class Explorer {
  readonly trail = signal<Step[]>([]);
  readonly labels = signal<Labels | null>(null);
  /** A quantity that colours the map in place of the labels. */
  readonly paint = signal<Paint | null>(null);
  readonly first = signal<Selection | null>(null);
  readonly second = signal<Selection | null>(null);
  readonly names = signal<Naming[]>([]);
  readonly busy = signal("");
  readonly problem = signal("");
  readonly warning = signal("");
  private chosenLabels: Labels | null = null;
  private queue = Promise.resolve();
  private nLassos = 0;

  constructor(readonly host: Host) {
    this.names.value = host.names;
    host.onWarning = (text) => {
      this.warning.value = text;
    };
    this.act("Loading", async () => {
      const [embedding] = host.manifest.embeddings;
      const [grouping] = host.manifest.groupings;
      const [root, labels] = await Promise.all([
        this.stepTo(null, null, embedding, embedding.levels.length - 1),
        grouping ? this.load(grouping) : null,
      ]);
      this.chosenLabels = labels;
      this.follow([root]);
    });
  }

  get step(): Step {
    return this.trail.value[this.trail.value.length - 1];
  }

  get isSample(): boolean {
    return this.host.manifest.nCells < this.host.manifest.nTotal;
  }

  nameOf(id: string): string | undefined {
    return this.names.value.find((naming) => naming.id === id)?.name;
  }

  labelOf(grouping: Grouping, group: Group): string {
    return this.nameOf(groupId(grouping, group)) ?? group.label;
  }

  titleOf(selection: Selection): string {
    return this.nameOf(selection.id) ?? selection.title;
  }

  /** Run actions in the order in which they were asked for, and show what goes wrong. */
  act(doing: string, action: () => Promise<void>): void {
    this.queue = this.queue.then(async () => {
      this.busy.value = doing;
      this.problem.value = "";
      this.warning.value = "";
      await action().catch((error: Error) => {
        this.problem.value = error.message;
      });
      this.busy.value = "";
    });
  }

  select(selection: Selection | null, asSecond = false): void {
    const first = this.first.value;
    if (asSecond && first) {
      this.second.value = selection?.id === first.id ? null : selection;
      return;
    }
    batch(() => {
      this.first.value = selection;
      this.second.value = null;
    });
    this.host.select?.(selection?.cells ?? null).catch((error: Error) => {
      this.problem.value = error.message;
    });
  }

  /** Select one group of the labels on show. */
  selectGroup(code: number, asSecond: boolean): Selection | null {
    const labels = this.labels.value;
    const selection = labels && selectGroup(labels.grouping, labels.channel, code);
    this.select(selection, asSecond);
    return selection;
  }

  /** Select a group and open it one level down: within this view if it is part of it, otherwise from the overview. */
  openGroup(code: number, isInView: boolean): void {
    const selection = this.selectGroup(code, false);
    if (selection)
      this.act("Opening", () => this.descend(selection, isInView ? this.trail.value : this.trail.value.slice(0, 1)));
  }

  lasso(cells: Mask, asSecond: boolean): void {
    if (!count(cells)) return;
    const selection = selectCells(`Lasso ${++this.nLassos}`, cells);
    this.select(selection, asSecond);
    if (asSecond) return;
    this.act("Drilling down", async () => {
      if (!this.host.drillDown || selection.size < FEWEST_TO_LAY_OUT) return this.descend(selection, this.trail.value);
      const { embedding, grouping } = await this.host.drillDown(cells);
      const [step, labels] = await Promise.all([this.stepTo(selection, cells, embedding, 0), this.load(grouping)]);
      this.follow([...this.trail.value, { ...step, labels }]);
    });
  }

  back(depth: number): void {
    this.act("Opening", async () => {
      this.follow(this.trail.value.slice(0, depth + 1));
      this.select(this.step.from);
    });
  }

  showLevel(level: number): void {
    this.act("Opening", async () => {
      const { from, scope, embedding } = this.step;
      this.follow([...this.trail.value.slice(0, -1), await this.stepTo(from, scope, embedding, level)]);
    });
  }

  showEmbedding(embedding: Embedding): void {
    this.act("Opening", async () =>
      this.follow([await this.stepTo(null, null, embedding, embedding.levels.length - 1)]),
    );
  }

  colourByGroups(grouping: Grouping): void {
    this.act("Colouring", async () => {
      const labels = await this.load(grouping);
      if (this.host.manifest.groupings.includes(grouping)) this.chosenLabels = labels;
      batch(() => {
        this.labels.value = labels;
        this.paint.value = null;
      });
    });
  }

  colourByQuantity({ name, array }: Quantity): void {
    this.act("Colouring", async () => {
      this.paint.value = { name, channel: await this.host.array(array) };
    });
  }

  colourByFeature(feature: Feature, wantDenoised = this.paint.value?.denoised ?? false): void {
    const denoised = wantDenoised && this.host.canDenoise(feature);
    this.act(`Reading ${feature.name}`, async () => {
      const [channel] = await this.host.features([feature], denoised);
      if (!channel) throw new Error(`The values of ${feature.name} are not in this file.`);
      this.paint.value = { name: feature.name, channel, feature, denoised };
    });
  }

  rename(selection: Selection, name: string): void {
    this.act("Naming", async () => {
      const names = renamed(this.host.names, selection, name.trim());
      await this.host.saveNames(names);
      this.names.value = names;
    });
  }

  private async descend(selection: Selection, trail: Step[]): Promise<void> {
    const { from, scope, embedding, level } = trail[trail.length - 1];
    if (level === 0 && from?.id === selection.id) return;
    const { cells } = selection;
    const within = scope ? maskOf(cells.length, (cell) => cells[cell] + scope[cell] === 2) : cells;
    this.follow([...trail, await this.stepTo(selection, within, embedding, Math.max(level - 1, 0))]);
  }

  private async stepTo(from: Selection | null, scope: Mask | null, embedding: Embedding, level: number): Promise<Step> {
    const arraysOf = ({ positions, landmarks }: Level) =>
      Promise.all([this.host.array(positions), landmarks ? this.host.array(landmarks) : null]);
    const arrays = await arraysOf(embedding.levels[level]);
    // Have the next level ready for the next click, which also reports it if loading fails.
    if (level > 0) setTimeout(() => arraysOf(embedding.levels[level - 1]).catch(() => null), 100);
    return { from, scope, embedding, level, scene: buildScene(...arrays, scope) };
  }

  private async load(grouping: Grouping): Promise<Labels> {
    return { grouping, channel: await this.host.array(grouping.array) };
  }

  private follow(trail: Step[]): void {
    const finest = (steps: Step[]) => steps.findLast((step) => step.labels)?.labels;
    batch(() => {
      if (!this.labels.value || finest(trail) !== finest(this.trail.value))
        this.labels.value = finest(trail) ?? this.chosenLabels;
      this.trail.value = trail;
    });
  }
}
