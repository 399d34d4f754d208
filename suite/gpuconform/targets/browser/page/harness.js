// What Python calls. The runtime lives in a Web Worker, which can be replaced for much less than a page.

// Bounds whatever a runtime leaks from one trial to the next.
const TRIALS_PER_WORKER = 200;

let compiled, worker;
let trialsLeft = 0;

function ask(method, argument) {
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => (data.broken ? reject(new Error(data.broken)) : resolve(data));
    worker.onerror = (event) => reject(new Error(event.message ?? "the worker did not start"));
    worker.postMessage({ method, argument });
  });
}

const methods = {
  async adapter() {
    const adapter = await navigator.gpu?.requestAdapter();
    if (!adapter) return null;
    const { vendor, architecture, description, subgroupMinSize } = adapter.info;
    const name = architecture === "swiftshader" ? "SwiftShader" : description || `${vendor} ${architecture}`;
    return { name, subgroupSize: subgroupMinSize ?? null, features: [...adapter.features] };
  },

  async startCold({ bundle, module, setup }) {
    if (trialsLeft-- > 0 && (await ask("coolDown", setup)).isCold) return;
    compiled ??= await WebAssembly.compileStreaming(fetch(`${module}.wasm`));
    worker?.terminate();
    worker = new Worker("worker.js", { type: "module" });
    trialsLeft = TRIALS_PER_WORKER;
    await ask("start", { bundle, module, compiled, setup });
  },

  load: (argument) => ask("load", argument),
  run: (argument) => ask("run", argument),
};

globalThis.answer = async (request) => {
  const [method, argument] = JSON.parse(request);
  return JSON.stringify((await methods[method](argument)) ?? null);
};
