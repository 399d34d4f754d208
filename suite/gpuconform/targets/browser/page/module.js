// Stands in for the runtime's own loader of its WebAssembly module, and calls that only once.

let name, compiled, module;

export function useCompiled(moduleName, code) {
  [name, compiled] = [moduleName, code];
}

export function loadThroughHere(ort) {
  ort.env.wasm.wasmPaths = { mjs: import.meta.url, wasm: `${name}.wasm` };
  // Never compiled: it only keeps the loader from downloading some 25 MB again.
  ort.env.wasm.wasmBinary = new ArrayBuffer(8);
}

/** JSEP's kernels, shader cache and buffer pool are in the JavaScript bundle. The native provider's are not. */
export const bundleHoldsState = () => Boolean(module?.jsepInit);

/** Some releases forget this when they refuse a model, and then refuse every other, which would hide all else. */
export const endSessionCreation = () => module?.webgpuOnCreateSession?.(0);

/** The native provider lets go of a caller's buffers after each run, though a captured graph still names them. */
export const keepGivenBuffers = () => (module.webgpuUnregisterBuffer &&= () => {});

export default async function load(config) {
  if (!module) {
    const { instantiate } = WebAssembly;
    WebAssembly.instantiate = async (_, imports) => ({ instance: await instantiate(compiled, imports), module: compiled });
    module = await (await import(`./${name}.mjs`)).default(config);
  }
  return module;
}
