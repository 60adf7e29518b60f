import { RAMP_STOPS } from "../map/colours";
import type { Marks } from "../map/marks";
import { fromBits } from "../model/arrays";
import { groupId, selectCells } from "../model/selection";
import type { Group } from "../model/types";
import { brief, Flag, modalityTitle, type Props, Swatch, whole } from "./common";

/** The colour scale of a feature or another quantity. */
export function Scale({ explorer, marks: { range, scene } }: Props & { marks: Marks }) {
  const paint = explorer.paint.value;
  if (!paint || !range) return null;
  const { feature, denoised } = paint;
  const clear = () => {
    explorer.paint.value = null;
  };
  return (
    <section class="cf-scale" aria-label="Colour scale">
      <h3>
        <span>{paint.name}</span>
        <button type="button" class="cf-close" aria-label="Colour by labels again" onClick={clear}>
          ×
        </button>
      </h3>
      <div class="cf-ramp" style={{ background: `linear-gradient(to right, ${RAMP_STOPS.join()})` }} />
      <p>
        <span>
          {range[0] !== 0 && "≤ "}
          {brief(range[0])}
        </span>
        <span>≥ {brief(range[1])}</span>
      </p>
      <small>
        {feature && `${modalityTitle(explorer, feature.mod)}, ${denoised ? "denoised" : "normalised"}. `}
        {scene.radius && "A mark shows its cells' mean."}
      </small>
      {feature && explorer.host.manifest.modalities.some((mod) => mod.name === feature.mod && mod.denoised) && (
        <div class="cf-choice">
          {[false, true].map((smooth) => (
            <button
              type="button"
              key={smooth}
              aria-pressed={smooth === denoised}
              disabled={smooth && !explorer.host.canDenoise(feature)}
              title={
                explorer.host.canDenoise(feature) ? undefined : "This file has only the raw values of this feature"
              }
              onClick={() => explorer.colourByFeature(feature, smooth)}
            >
              {smooth ? "Denoised" : "Measured"}
            </button>
          ))}
        </div>
      )}
    </section>
  );
}

/** A hint at what the group is: its first marker that has a name to go by, which a peak's position is not. */
function hallmark({ markers = [] }: Group): string | undefined {
  return (markers.find(({ name }) => !/[:_-]\d+[-_]\d+$/.test(name)) ?? markers[0])?.name;
}

export function Legend({ explorer }: Props) {
  const grouping = explorer.labels.value?.grouping;
  const [first, second] = [explorer.first.value, explorer.second.value];
  const isSelected = (id: string) => id === first?.id || id === second?.id;
  const others = explorer.names.value.filter(({ origin }) => !origin || origin[0] !== grouping?.name);
  return (
    <div class="cf-legend">
      {grouping && <h3 title={grouping.name}>{grouping.name}</h3>}
      <ul aria-label="Groups">
        {grouping?.groups.map((group, code) => {
          const id = groupId(grouping, group);
          const name = explorer.nameOf(id);
          return (
            <li key={id}>
              <button
                type="button"
                aria-pressed={isSelected(id)}
                title={name ?? group.label}
                onClick={(event) => explorer.selectGroup(code, event.shiftKey)}
              >
                <Swatch colour={group.colour} />
                <span>
                  {group.label} {name ? <b>{name}</b> : <em>{hallmark(group)}</em>}
                </span>
                <Flag reasons={group.flags} />
                <small>{whole(group.size)}</small>
              </button>
              {first && !isSelected(id) && (
                <button
                  type="button"
                  class="cf-versus"
                  aria-label={`Compare with ${group.label}`}
                  onClick={() => explorer.selectGroup(code, true)}
                >
                  compare
                </button>
              )}
            </li>
          );
        })}
      </ul>
      {others.length > 0 && <h3>Your other names</h3>}
      <ul aria-label="Names">
        {others.map(({ id, name, size, bits, origin }) => {
          const selection = () => ({
            ...selectCells(origin?.[1] ?? "Lasso", fromBits(bits, explorer.host.manifest.nCells), id),
            origin,
          });
          return (
            <li key={id}>
              <button
                type="button"
                aria-pressed={isSelected(id)}
                onClick={(event) => explorer.select(selection(), event.shiftKey)}
              >
                <span>{name}</span>
                <small>{whole(size)}</small>
              </button>
            </li>
          );
        })}
      </ul>
    </div>
  );
}
