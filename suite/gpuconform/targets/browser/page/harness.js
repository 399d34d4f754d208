// What Python calls. The runtime lives in a Web Worker, which can be replaced for much less than a page.

// Bounds whatever a runtime leaks from one trial to the next.
const TRIALS_PER_WORKER = 200;

let compiled, worker, trial, isUnproven, dropsItsDevice;
let trialsLeft = 0;

function ask(method, argument) {
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => (data.broken ? reject(new Error(data.broken)) : resolve(data));
    worker.onerror = (event) => reject(new Error(event.message ?? "the worker did not start"));
    worker.postMessage({ method, argument });
  });
}

async function replaceWorker() {
  compiled ??= await WebAssembly.compileStreaming(fetch(`${trial.module}.wasm`));
  worker?.terminate();
  worker = new Worker("worker.js", { type: "module" });
  trialsLeft = TRIALS_PER_WORKER;
  await ask("start", { ...trial, compiled });
}

const methods = {
  async adapter() {
    const adapter = await navigator.gpu?.requestAdapter();
    if (!adapter) return null;
    const { vendor, architecture, description, driver = "", subgroupMinSize = null } = adapter.info;
    return { vendor, architecture, description, driver, subgroupMinSize, features: [...adapter.features] };
  },

  async startCold(given) {
    trial = given;
    // With a device of ours there is no request to watch for, so go by how the runtime last behaved.
    const mayReuse = trialsLeft-- > 0 && (dropsItsDevice || !trial.setup.externalDevice);
    isUnproven = mayReuse && (await ask("coolDown", trial.setup)).isCold;
    if (!isUnproven) await replaceWorker();
  },

  /** Some releases keep their context when their last session ends. Those do not ask for a device again. */
  async load(argument) {
    const answer = await ask("load", argument);
    if (!isUnproven || answer.error || trial.setup.externalDevice) return answer;
    [isUnproven, dropsItsDevice] = [false, answer.hasAskedForDevice];
    if (dropsItsDevice) return answer;
    await replaceWorker();
    return ask("load", argument);
  },

  run: (argument) => ask("run", argument),
  runResident: (argument) => ask("runResident", argument),
};

globalThis.answer = async (request) => {
  const [method, argument] = JSON.parse(request);
  return JSON.stringify((await methods[method](argument)) ?? null);
};
