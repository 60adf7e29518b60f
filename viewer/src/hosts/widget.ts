/** The host in a notebook: an anywidget that asks Python for what it needs. */
import { once, toBits, toTexts, unpack } from "../model/arrays";
import type { Host, Manifest, Naming, Packed } from "../model/types";
import { mount } from "../ui/App";

interface Reply {
  id: string;
  result: never;
  error?: string;
  warning?: string;
}

interface State {
  _manifest: Manifest;
  _early: Record<string, Packed>;
  _names: Naming[];
}

interface Model {
  get<K extends keyof State>(key: K): State[K];
  send(message: object): void;
  on(event: "msg:custom", listener: (reply: Reply) => void): void;
  off(event: "msg:custom", listener: (reply: Reply) => void): void;
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const waiting = new Map<string, (reply: Reply) => void>();
  const receive = (reply: Reply) => waiting.get(reply.id)?.(reply);
  const ask = <T>(request: string, details: object) =>
    new Promise<T>((resolve, reject) => {
      const id = crypto.getRandomValues(new Uint32Array(2)).join(); // every view of the widget hears every reply
      waiting.set(id, ({ result, error, warning }) => {
        if (warning) host.onWarning?.(warning);
        waiting.delete(id);
        if (error) reject(new Error(error));
        else resolve(result);
      });
      model.send({ id, request, details });
    });

  const array = once(async (name) => unpack(model.get("_early")[name] ?? (await ask("array", { name }))));
  const barcodes = once(async (name) => toTexts(await array(name)));
  const host: Host = {
    manifest: model.get("_manifest"),
    reach: "all features",
    array,
    barcodes: () => barcodes("barcodes"),
    canDenoise: (feature) => host.manifest.modalities.some((mod) => mod.name === feature.mod && mod.denoised),
    search: (text) => ask("search", { text }),
    features: async (features, denoised) =>
      Promise.all((await ask<Packed[]>("features", { features, denoised })).map(unpack)),
    contrast: (first, second) => ask("contrast", { first: toBits(first), second: toBits(second) }),
    get names() {
      return model.get("_names");
    },
    saveNames: (names) => ask("name", { names }),
    select: (cells) => ask("select", { cells: cells && toBits(cells) }),
    drillDown: (cells) => ask("drill_down", { cells: toBits(cells) }),
  };

  model.on("msg:custom", receive);
  el.classList.add("cf-embedded");
  el.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take keys pressed here as commands
  const unmount = mount(el, host);
  return () => {
    model.off("msg:custom", receive);
    unmount();
  };
}

export default { render };
