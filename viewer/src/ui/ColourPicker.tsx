import { useState } from "preact/hooks";
import { modalityTitle, type Props, useLoaded } from "./common";

/** One box that searches labels, quantities and features. */
export function ColourPicker({ explorer }: Props) {
  const { host } = explorer;
  const [text, setText] = useState<string | null>(null);
  const [active, setActive] = useState(0);
  const query = text?.trim().toLowerCase() ?? "";
  const features = useLoaded(async () => (query ? host.search(query) : []), [query]);

  const closeness = (name: string) =>
    Number(name.toLowerCase() === query) + Number(name.toLowerCase().startsWith(query));
  const finer = explorer.trail.value.flatMap((step) => step.labels?.grouping ?? []);
  const options = [
    ...[...finer, ...host.manifest.groupings].map((it) => ({
      name: it.name,
      kind: "labels",
      choose: () => explorer.colourByGroups(it),
    })),
    ...host.manifest.quantities.map((it) => ({
      name: it.name,
      kind: "number",
      choose: () => explorer.colourByQuantity(it),
    })),
    ...(features.value ?? []).map((it) => ({
      name: it.name,
      kind: modalityTitle(explorer, it.mod),
      choose: () => explorer.colourByFeature(it),
    })),
  ]
    .filter(({ name }) => name.toLowerCase().includes(query))
    .sort((a, b) => closeness(b.name) - closeness(a.name));

  const choose = (index: number) => {
    options[index]?.choose();
    setText(null);
  };
  const type = (typed: string) => {
    setText(typed);
    setActive(0);
  };
  const onKeyDown = ({ key }: KeyboardEvent) => {
    if (key === "Enter" && text !== null && features.value) choose(active);
    if (key === "Escape") setText(null);
    if (key === "ArrowDown") setActive(Math.min(active + 1, options.length - 1));
    if (key === "ArrowUp") setActive(Math.max(active - 1, 0));
  };
  const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });

  return (
    <div class="cf-picker">
      <h2>Colour by</h2>
      <input
        type="text"
        role="combobox"
        aria-label="Colour by"
        aria-expanded={text !== null}
        spellcheck={false}
        placeholder="Gene, peak, label…"
        value={text ?? ""}
        onClick={() => type(text ?? "")}
        onInput={(event) => type(event.currentTarget.value)}
        onBlur={() => setText(null)}
        onKeyDown={onKeyDown}
      />
      {text !== null && (
        <div role="listbox" onMouseDown={(event) => event.preventDefault()}>
          {options.map(({ name, kind }, i) => (
            <button
              type="button"
              role="option"
              tabIndex={-1}
              key={`${kind} ${name}`}
              aria-selected={i === active}
              ref={i === active ? reveal : null}
              onClick={() => choose(i)}
            >
              <span>{name}</span>
              <small>{kind}</small>
            </button>
          ))}
          <p>
            {features.error ??
              `${options.length || !features.value ? "Type to search" : "No match among"} ${host.reach}.`}
          </p>
        </div>
      )}
    </div>
  );
}
