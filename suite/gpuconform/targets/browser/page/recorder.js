// Watches the WebGPU API and the console: what is compiled, what is dispatched, and what is logged.

let origins = new WeakMap(); // the shader of each module and pipeline of this trial
let log = [];
let dispatched = [];
let downloaded = new Set();

/** Call `after(result, ...arguments)` whenever a method has run, and its promise has resolved. */
function watch(owner, method, after) {
  const real = owner[method];
  owner[method] = function (...given) {
    const result = real.apply(this, given);
    const observe = (value) => (after.call(this, value, ...given), value);
    return result instanceof Promise ? result.then(observe) : observe(result);
  };
}

export function startRecording() {
  for (const level of ["log", "info", "warn", "error"]) console[level] = (...words) => log.push(words.join(" "));
  watch(GPUComputePassEncoder.prototype, "setPipeline", (_, pipeline) => dispatched.push(origins.get(pipeline)));
  watch(GPUCommandEncoder.prototype, "copyBufferToBuffer", (_, source, ...rest) => {
    if (rest.find((given) => given instanceof GPUBuffer).usage & GPUBufferUsage.MAP_READ) downloaded.add(source);
  });
}

/** The buffers that have been copied to the host since the last call. */
export function takeDownloads() {
  const taken = downloaded;
  downloaded = new Set();
  return taken;
}

export function recordDevice(device) {
  watch(device, "createShaderModule", (module, { code, label }) => origins.set(module, { code, label }));
  for (const method of ["createComputePipeline", "createComputePipelineAsync"]) {
    watch(device, method, (pipeline, { compute }) => origins.set(pipeline, origins.get(compute.module)));
  }
}

/** A pipeline from before this has no shader in a record, which shows that the runtime's cache was not cold. */
export function forgetShaders() {
  origins = new WeakMap();
}

/** What has happened since the last call. */
export function takeRecord() {
  const shaders = [...new Set(dispatched)];
  const record = { log, shaders, dispatched: dispatched.map((shader) => shaders.indexOf(shader)) };
  [log, dispatched] = [[], []];
  return record;
}
