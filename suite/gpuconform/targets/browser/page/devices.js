// Devices outlive trials, and keep their compiled code, as a driver's disk cache does. SwiftShader takes up to a
// second over a shader. That code is found by its whole source, so this cannot hide a fault in a cache key.

const devices = new Map();
const buffers = new Set();
let undo = []; // forgets the pipelines that have yet to prove valid
export let lost = "";
let reportLoss;
/** Rejects when a device is lost. Whatever waits on that device may never settle. */
export const loss = new Promise((_, reject) => (reportLoss = reject));
loss.catch(() => {});
export let deviceRequests = 0;

/** The browser shares code between pipelines while one is referred to, unless their layout is automatic. */
function keepPipelines(device) {
  const sources = new WeakMap();
  device.createShaderModule = (wanted) => {
    const module = GPUDevice.prototype.createShaderModule.call(device, wanted);
    sources.set(module, wanted.code);
    return module;
  };
  for (const method of ["createComputePipeline", "createComputePipelineAsync"]) {
    const kept = new Map();
    device[method] = (wanted) => {
      const { module, entryPoint, constants } = wanted.compute;
      const isAutomatic = (wanted.layout ?? "auto") === "auto";
      const key = JSON.stringify([sources.get(module), entryPoint, constants, isAutomatic]);
      if (!(isAutomatic && kept.has(key))) {
        kept.set(key, GPUDevice.prototype[method].call(device, wanted));
        undo.push(() => kept.delete(key));
      }
      return kept.get(key);
    };
  }
}

/** `onDevice` sees each device once. */
export function shareDevices(onDevice) {
  const { requestDevice } = GPUAdapter.prototype;
  GPUAdapter.prototype.requestDevice = async function (wanted = {}) {
    deviceRequests++;
    const key = JSON.stringify([[...(wanted.requiredFeatures ?? [])], wanted.requiredLimits]);
    if (!devices.has(key)) {
      const device = await requestDevice.call(this, wanted);
      devices.set(key, device);
      device.destroy = () => {};
      keepPipelines(device);
      onDevice(device);
      device.pushErrorScope("validation");
      device.lost.then(({ message }) => reportLoss(new Error((lost = `the device was lost: ${message}`))));
    }
    return devices.get(key);
  };

  const { createBuffer } = GPUDevice.prototype;
  GPUDevice.prototype.createBuffer = function (wanted) {
    const buffer = createBuffer.call(this, wanted);
    buffers.add(buffer);
    return buffer;
  };
}

/** After this, a runtime that had kept a pool would get a validation error, not stale data. */
export function destroyBuffers() {
  for (const buffer of buffers) buffer.destroy();
  buffers.clear();
}

/** The first since the last call. A runtime may miss one, and return zeros. */
export async function validationError() {
  const errors = [...devices.values()].map((device) => {
    const error = device.popErrorScope().catch(() => null);
    device.pushErrorScope("validation");
    return error;
  });
  const error = (await Promise.all(errors)).find(Boolean);
  if (error) for (const forget of undo) forget();
  undo = [];
  return error?.message;
}
