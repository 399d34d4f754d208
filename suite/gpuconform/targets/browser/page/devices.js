// The half of the tap that keeps devices: a new context gets the device that the last one had.

const adapters = new Map();
const devices = new Map();
const spoilt = new Set();
const buffers = new Set();
let reportLoss;

/** Rejects when a device is lost. Whatever waits on that device may never settle. */
export const loss = new Promise((_, reject) => (reportLoss = reject));
loss.catch(() => {});

/** Whether the runtime has asked for a device since its last context ended, as it does when it makes a new one. */
export let hasAskedForDevice = false;

/**
 * A device keeps its compiled code, as a driver's disk cache does. That code is found by its whole source, so this
 * cannot hide a fault in a cache key. A pipeline with a layout of the runtime's own is made again, and the browser
 * shares its code with the one that is kept.
 */
function keepPipelines(device) {
  const modules = new Map();
  device.createShaderModule = (wanted) => {
    if (!modules.has(wanted.code)) {
      modules.set(wanted.code, GPUDevice.prototype.createShaderModule.call(device, wanted));
    }
    return modules.get(wanted.code);
  };
  const pipelines = new WeakMap();
  for (const method of ["createComputePipeline", "createComputePipelineAsync"]) {
    device[method] = (wanted) => {
      const { module, entryPoint, constants } = wanted.compute;
      const isAutomatic = (wanted.layout ?? "auto") === "auto";
      const key = JSON.stringify([method, entryPoint, constants, isAutomatic]);
      const kept = pipelines.get(module) ?? pipelines.set(module, new Map()).get(module);
      if (!(isAutomatic && kept.has(key))) kept.set(key, GPUDevice.prototype[method].call(device, wanted));
      return kept.get(key);
    };
  }
}

function keep(device) {
  device.destroy = () => {};
  device.createBuffer = (wanted) => {
    const buffer = GPUDevice.prototype.createBuffer.call(device, wanted);
    buffers.add(buffer);
    return buffer;
  };
  device.popErrorScope = async () => {
    const error = await GPUDevice.prototype.popErrorScope.call(device);
    if (error) spoilt.add(device);
    return error;
  };
  device.addEventListener("uncapturederror", () => spoilt.add(device));
  device.pushErrorScope("validation");
  device.lost.then(({ message }) => {
    if ([...devices.values()].includes(device)) reportLoss(new Error(`the device was lost: ${message}`));
  });
  keepPipelines(device);
}

/** `onDevice` sees each device once, and `onRequest` the descriptor of each request for one. */
export function keepDevices({ onDevice, onRequest }) {
  const { requestAdapter } = GPU.prototype;
  const { requestDevice } = GPUAdapter.prototype;
  const optionsOf = new WeakMap();
  GPU.prototype.requestAdapter = async function (options) {
    const key = JSON.stringify(options ?? {});
    if (!adapters.has(key)) adapters.set(key, await requestAdapter.call(this, options));
    optionsOf.set(adapters.get(key), options);
    return adapters.get(key);
  };
  GPUAdapter.prototype.requestDevice = async function (wanted = {}) {
    hasAskedForDevice = true;
    const descriptor = { features: [...(wanted.requiredFeatures ?? [])].sort(), limits: wanted.requiredLimits ?? {} };
    const key = JSON.stringify(descriptor);
    onRequest({ ...descriptor, wasKept: devices.has(key) });
    if (!devices.has(key)) {
      // An adapter gives only one device.
      const adapter = await requestAdapter.call(navigator.gpu, optionsOf.get(this));
      devices.set(key, await requestDevice.call(adapter, wanted));
      keep(devices.get(key));
      onDevice(devices.get(key));
    }
    return devices.get(key);
  };
}

/**
 * Ends what a context has left on the devices. WebGPU fills each new buffer with zeros, so with the old ones
 * destroyed no later context can find an earlier result. A device that has raised an error goes altogether.
 */
export function endContext() {
  for (const buffer of buffers) buffer.destroy();
  buffers.clear();
  for (const [key, device] of devices) {
    if (!spoilt.delete(device)) continue;
    devices.delete(key);
    GPUDevice.prototype.destroy.call(device);
  }
  hasAskedForDevice = false;
}

/** The message of the first since the last call. A runtime may miss one, and return zeros. */
export async function validationError() {
  const errors = [...devices.values()].map((device) => {
    const error = device.popErrorScope().catch(() => null);
    device.pushErrorScope("validation");
    return error;
  });
  return (await Promise.race([loss, Promise.all(errors)])).find(Boolean)?.message;
}
