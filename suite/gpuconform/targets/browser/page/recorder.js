// Watches the WebGPU API and the console: what is compiled, what is dispatched, and what goes wrong.

let origins = new WeakMap(); // the shader of each module and pipeline of this trial
const devices = new Set();
let log = [];
let dispatched = [];
let lost = "";

/** Call `after(result, ...arguments)` whenever a method has run, and its promise has resolved. */
function watch(prototype, method, after) {
  const real = prototype[method];
  prototype[method] = function (...given) {
    const result = real.apply(this, given);
    const observe = (value) => (after.call(this, value, ...given), value);
    return result instanceof Promise ? result.then(observe) : observe(result);
  };
}

export function startRecording() {
  for (const level of ["log", "info", "warn", "error"]) console[level] = (...words) => log.push(words.join(" "));

  watch(GPUAdapter.prototype, "requestDevice", (device) => {
    devices.add(device);
    device.pushErrorScope("validation");
    device.lost.then(({ reason, message }) => {
      devices.delete(device);
      if (reason !== "destroyed") lost = `the device was lost: ${message}`;
    });
  });
  watch(GPUDevice.prototype, "createShaderModule", (module, { code, label }) => origins.set(module, { code, label }));
  for (const method of ["createComputePipeline", "createComputePipelineAsync"]) {
    watch(GPUDevice.prototype, method, (pipeline, { label, compute }) =>
      origins.set(pipeline, { ...origins.get(compute.module), ...(label && { label }) }),
    );
  }
  watch(GPUComputePassEncoder.prototype, "setPipeline", (_, pipeline) => dispatched.push(origins.get(pipeline)));
}

export function destroyDevices() {
  for (const device of devices) device.destroy();
  devices.clear();
  origins = new WeakMap();
}

/** The first validation error since the last call. A runtime may miss one, and return zeros. */
async function validationError(device) {
  const error = device.popErrorScope().catch(() => null);
  device.pushErrorScope("validation");
  return (await error)?.message;
}

/** What has happened since the last call. */
export async function takeRecord() {
  const invalid = (await Promise.all([...devices].map(validationError))).find(Boolean);
  const shaders = [...new Set(dispatched)];
  const record = { log, shaders, dispatched: dispatched.map((shader) => shaders.indexOf(shader)), invalid, lost };
  [log, dispatched] = [[], []];
  return record;
}
