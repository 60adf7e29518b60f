/** Why a selection is a group of its own, or how two differ. */
import { useMemo } from "preact/hooks";
import { count } from "../model/arrays";
import { type Selection, sides } from "../model/selection";
import { FEWEST_CELLS, mean } from "../model/statistics";
import type { Contrast, Contribution, Mask } from "../model/types";
import { cells, keyOf, modalityTitle, type Props, Swatch, useLoaded, Weights } from "./common";
import { MarkerTable, type Side } from "./MarkerTable";

const [FIRST_COLOUR, SECOND_COLOUR, REST_COLOUR] = ["#1f5f9e", "#d9822b", "#a9b1bb"];

function Heading({
  explorer,
  selection,
  colour,
  close,
}: Props & { selection: Selection; colour: string; close(): void }) {
  const name = explorer.nameOf(selection.id) ?? "";
  const isPartial = explorer.isSample && !selection.group;
  return (
    <div class="cf-heading">
      <h3>
        <Swatch colour={colour} />
        <span>{selection.title}</span>
        <small>
          {cells(selection.size)}
          {isPartial && " of the sample"}
        </small>
        <button type="button" class="cf-close" aria-label={`Deselect ${selection.title}`} onClick={close}>
          ×
        </button>
      </h3>
      <input
        type="text"
        key={`${selection.id} ${name}`}
        aria-label={`Name for ${selection.title}`}
        placeholder="Give these cells a name"
        defaultValue={name}
        onKeyDown={(event) => event.key === "Enter" && event.currentTarget.blur()}
        onChange={(event) => explorer.rename(selection, event.currentTarget.value)}
      />
      {selection.group?.flags?.map((reason) => (
        <p class="cf-warning" key={reason}>
          {reason}
        </p>
      ))}
      {explorer.isSample && (
        <small>
          {isPartial ? "A name or an export reaches" : "Exported barcodes are"} only the cells in this file's sample.
        </small>
      )}
    </div>
  );
}

function Shapley({ explorer, contributions }: Props & { contributions: Contribution[] }) {
  const largest = Math.max(...contributions.map(({ value }) => Math.abs(value)));
  return (
    <section class="cf-shapley" aria-label="Shapley summary">
      <h3>
        Shapley summary <small>mean pull towards this group</small>
      </h3>
      {contributions.map((feature) => (
        <button
          type="button"
          key={keyOf(feature)}
          title={feature.name}
          onClick={() => explorer.colourByFeature(feature)}
        >
          <span>
            {feature.name}{" "}
            <small>
              {modalityTitle(explorer, feature.mod)}, {feature.isHigh ? "high" : "low"}
            </small>
          </span>
          <div>
            <i
              class={feature.value < 0 ? "cf-negative" : ""}
              style={{ width: `${(100 * Math.abs(feature.value)) / largest}%` }}
            />
          </div>
          <small>{feature.value.toPrecision(2)}</small>
        </button>
      ))}
    </section>
  );
}

function useWeights({ explorer }: Props, selected: Mask): [string, number][] {
  const { host } = explorer;
  const weighted = host.manifest.modalities.flatMap(({ title, weights }) => (weights ? [{ title, weights }] : []));
  const load = () =>
    Promise.all(
      weighted.map(
        async ({ title, weights }): Promise<[string, number]> => [title, mean(await host.array(weights), selected)],
      ),
    );
  return useLoaded(load, [selected]).value?.filter(([, share]) => !Number.isNaN(share)) ?? [];
}

export function Why({ explorer, first, second }: Props & { first: Selection; second: Selection | null }) {
  const { host } = explorer;
  const masks = useMemo(() => sides(first, second), [first, second]);
  const stored = second ? undefined : first.group?.markers;
  const contrast = useLoaded(async (): Promise<Contrast> => {
    if (stored) return [stored, []];
    if (masks.every((mask) => count(mask) >= FEWEST_CELLS)) return host.contrast(...masks);
    throw new Error(`A contrast needs at least ${FEWEST_CELLS} cells on each side that are not on the other.`);
  }, [masks]);
  const weights = useWeights({ explorer }, first.cells);

  const ours: Side = { title: explorer.titleOf(first), cells: masks[0], colour: first.group?.colour ?? FIRST_COLOUR };
  const theirs: Side = second
    ? { title: explorer.titleOf(second), cells: masks[1], colour: second.group?.colour ?? SECOND_COLOUR }
    : { title: "the rest", cells: masks[1], colour: REST_COLOUR };
  const directions = second
    ? [
        [ours, theirs],
        [theirs, ours],
      ]
    : [[ours, theirs]];

  return (
    <div class="cf-why">
      <Heading explorer={explorer} selection={first} colour={ours.colour} close={() => explorer.select(second)} />
      {second && (
        <Heading
          explorer={explorer}
          selection={second}
          colour={theirs.colour}
          close={() => explorer.select(null, true)}
        />
      )}
      {!second && <Weights shares={weights} />}
      {contrast.error && <p class="cf-warning">{contrast.error}</p>}
      {!contrast.error && !contrast.value && <p class="cf-busy">Finding markers…</p>}
      {contrast.value &&
        directions.map(([high, low], side) => (
          <section key={`${side} ${second?.id}`} aria-label={`Higher in ${high.title}`}>
            <h2>
              Higher in {high.title} than in {low.title}
            </h2>
            <MarkerTable
              explorer={explorer}
              markers={contrast.value?.[side] ?? []}
              high={high}
              low={low}
              nShown={second ? 4 : 5}
            />
          </section>
        ))}
      {!second && first.group?.shapley && <Shapley explorer={explorer} contributions={first.group.shapley} />}
      {contrast.value && (
        <p class="cf-footnote">
          {stored ? "Ranked among all features." : `Ranked among ${host.reach}.`} Histograms leave out zeros; “% cells”
          gives the share with any signal, here and on the other side. An AUC of 1 separates the two sides fully, and
          0.5 not at all.
        </p>
      )}
    </div>
  );
}
