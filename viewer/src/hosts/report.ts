/** The host inside an HTML file. Each array is an element of its own, unpacked when first needed. */
import { once, toTexts, unpack } from "../model/arrays";
import { contrast } from "../model/statistics";
import type { Feature, Host, Manifest, Naming } from "../model/types";
import { mount } from "../ui/App";
import { keyOf, whole } from "../ui/common";

interface ReportManifest extends Manifest {
  /** The same for reports of the same cells and clusters. */
  id: string;
  early: string[];
  features: (Feature & { denoised: boolean })[];
}

const MOST_MATCHES = 40;
const parsed = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

/** The arrays of the opening view come before this script, so the map shows while the rest is still being read. */
async function embedded<T>(name: string, isEarly: boolean): Promise<T> {
  if (!isEarly) await parsed;
  const text = document.getElementById(`cf:${name}`)?.textContent;
  if (!text) throw new Error("This file is incomplete. Copy or download it again.");
  return JSON.parse(text);
}

/** Names outlive the tab if the browser allows storage. They can be exported either way. */
function remembered(key: string, names?: Naming[]): Naming[] {
  try {
    if (names) localStorage.setItem(key, JSON.stringify(names));
    return JSON.parse(localStorage.getItem(key) ?? "[]");
  } catch {
    return [];
  }
}

async function start(): Promise<void> {
  const manifest = await embedded<ReportManifest>("manifest", true);
  const { features } = manifest;
  const array = once(async (name) => unpack(await embedded(name, manifest.early.includes(name))));
  const barcodes = once(async (name) => toTexts(await array(name)));
  const numbers = new Map(features.map((feature, i) => [keyOf(feature), i]));
  const host: Host = {
    manifest,
    reach: `the ${whole(features.length)} features in this file`,
    array,
    barcodes: () => barcodes("barcodes"),
    canDenoise: (feature) => features[numbers.get(keyOf(feature)) ?? -1]?.denoised ?? false,
    search: async (text) =>
      features
        .filter(({ name }) => name.toLowerCase().includes(text))
        .sort((a, b) => a.name.length - b.name.length)
        .slice(0, MOST_MATCHES),
    features: (wanted, denoised) =>
      Promise.all(
        wanted
          .map((feature) => numbers.get(keyOf(feature)))
          .map((i) => (i === undefined ? null : array(`${denoised ? "denoised" : "raw"}/${i}`))),
      ),
    contrast: async (first, second) =>
      contrast(features, await Promise.all(features.map((_, i) => array(`raw/${i}`))), first, second),
    names: remembered(manifest.id),
    saveNames: async (names) => {
      host.names = names;
      remembered(manifest.id, names);
    },
  };
  mount(document.getElementById("viewer") as HTMLElement, host);
}

start();
