import { useEffect, useState } from "preact/hooks";
import type { Explorer } from "../model/explorer";
import type { Feature } from "../model/types";

export interface Props {
  explorer: Explorer;
}

export const whole = (n: number): string => Math.round(n).toLocaleString("en");
export const brief = (value: number): string =>
  value.toLocaleString("en", { maximumSignificantDigits: Math.abs(value) < 10 ? 2 : 3 });
export const cells = (n: number): string => `${whole(n)} ${n === 1 ? "cell" : "cells"}`;
export const keyOf = ({ mod, name }: Feature): string => JSON.stringify([mod, name]);

export function modalityTitle(explorer: Explorer, name: string): string {
  return explorer.host.manifest.modalities.find((mod) => mod.name === name)?.title ?? name;
}

/** The result of `load` for the present `inputs`: never one that an earlier load brings late. */
export function useLoaded<T>(load: () => Promise<T>, inputs: unknown[]): { value?: T; error?: string } {
  const [result, setResult] = useState<{ inputs: unknown[]; value?: T; error?: string }>({ inputs: [] });
  useEffect(() => {
    let isWanted = true;
    load().then(
      (value) => isWanted && setResult({ inputs, value }),
      (error: Error) => isWanted && setResult({ inputs, error: error.message }),
    );
    return () => {
      isWanted = false;
    };
  }, inputs);
  return inputs.every((input, i) => input === result.inputs[i]) ? result : {};
}

export function Swatch({ colour }: { colour: string }) {
  return <i class="cf-swatch" style={{ background: colour }} />;
}

export function Flag({ reasons }: { reasons?: string[] }) {
  return reasons?.length ? (
    <span class="cf-flag" title={reasons.join("\n")}>
      !
    </span>
  ) : null;
}

const SHARE_COLOURS = ["#35618f", "#d9a441", "#4c9a86", "#a5668b"];

/** Each modality's share of the weight, as one bar. */
export function Weights({ shares }: { shares: [string, number][] }) {
  if (shares.length < 2) return null;
  const colour = (i: number) => SHARE_COLOURS[i % SHARE_COLOURS.length];
  return (
    <div class="cf-weights">
      <div>
        {shares.map(([title, share], i) => (
          <i key={title} style={{ flexGrow: share, background: colour(i) }} />
        ))}
      </div>
      <p>
        <span>Weight in the map</span>
        {shares.map(([title, share], i) => (
          <span key={title}>
            <Swatch colour={colour(i)} /> {title} {whole(100 * share)}%
          </span>
        ))}
      </p>
    </div>
  );
}
