// Loads a release of the runtime: its WebAssembly module once, and its JavaScript bundle as often as needed.

import { applyExtraEarly } from "./setup.js";

let release, setup, evaluateBundle, module;

/**
 * The bundle becomes the body of a function, so that each call gives a copy with variables of its own. Importing it
 * again would do the same, but would parse it again and never free it.
 */
export async function fetchRelease(given, changingSetup) {
  [release, setup] = [given, changingSetup];
  const url = new URL(release.bundle, import.meta.url).href;
  const body = (await (await fetch(url)).text())
    .replaceAll("import.meta", "importMeta")
    .replace(/export\s*\{[^}]*?([\w$]+) as default[^}]*\}/, "return $1");
  evaluateBundle = new Function("importMeta", `"use strict";${body}`).bind(null, { url });
}

export function newRuntime() {
  const ort = evaluateBundle();
  ort.env.wasm.wasmPaths = { mjs: import.meta.url, wasm: `${release.module}.wasm` };
  // Never compiled: it only keeps the loader from downloading some 25 MB again.
  ort.env.wasm.wasmBinary = new ArrayBuffer(8);
  ort.env.wasm.numThreads = 1;
  // Between them, these make both providers log the key of each dispatch.
  ort.env.debug = true;
  ort.env.logLevel = "info";
  return ort;
}

/** JSEP's kernels, shader cache and buffer pool are in the JavaScript bundle. The native provider's are not. */
export const bundleHoldsState = () => Boolean(module?.jsepInit);

/** Some releases forget this when they refuse a model, and then refuse every other, which would hide all else. */
export const endSessionCreation = () => module?.webgpuOnCreateSession?.(0);

/** The native provider lets go of a caller's buffers after each run, though a captured graph still names them. */
export const keepGivenBuffers = () => (module.webgpuUnregisterBuffer &&= () => {});

/** Stands in for the runtime's own loader of its WebAssembly module, and calls that only once. */
export default async function load(config) {
  if (!module) {
    const { instantiate } = WebAssembly;
    const { compiled } = release;
    WebAssembly.instantiate = async (_, imports) => ({ instance: await instantiate(compiled, imports), module: compiled });
    module = applyExtraEarly(await (await import(`./${release.module}.mjs`)).default(config), setup);
  }
  return module;
}
