// Stands in for the runtime's own loader of its WebAssembly module, and calls that.

let name, compiled, module;

/** JSEP's WebGPU backend, which holds its device, shader cache and buffer pool. The native provider has none. */
export let jsepBackend;

export function useCompiled(ort, moduleName, code) {
  [name, compiled] = [moduleName, code];
  ort.env.wasm.wasmPaths = { mjs: import.meta.url, wasm: `${name}.wasm` };
  // Never compiled: it only keeps the loader from downloading some 25 MB again.
  ort.env.wasm.wasmBinary = new ArrayBuffer(8);
}

/** Some releases forget this when they refuse a model, and then refuse every other, which would hide all else. */
export const endSessionCreation = () => module?.webgpuOnCreateSession?.(0);

export default async function load(config) {
  const instantiate = WebAssembly.instantiate;
  WebAssembly.instantiate = async (_, imports) => ({ module: compiled, instance: await instantiate(compiled, imports) });
  module = await (await import(`./${name}.mjs`)).default(config);
  const { jsepInit } = module;
  if (jsepInit) {
    module.jsepInit = (kind, parts) => {
      if (kind === "webgpu") [jsepBackend] = parts;
      return jsepInit(kind, parts);
    };
  }
  return module;
}
