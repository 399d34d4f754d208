// Puts the unmodified runtime into a configuration, and turns bytes into its tensors.

/** Have a getter return `change(value)` in place of its value. */
function changeGetter({ prototype }, name, change) {
  const real = Object.getOwnPropertyDescriptor(prototype, name).get;
  Object.defineProperty(prototype, name, {
    get() {
      return change(real.call(this));
    },
  });
}

/** Make every adapter and device report other names, fewer features and lower limits. `setup` may change. */
export function restrictWebGpu(setup) {
  for (const name of ["vendor", "architecture"]) {
    changeGetter(GPUAdapterInfo, name, (real) => setup.adapterInfo[name] ?? real);
  }
  for (const name of Object.keys(GPUSupportedLimits.prototype)) {
    changeGetter(GPUSupportedLimits, name, (real) => (name in setup.limits ? Math.min(setup.limits[name], real) : real));
  }
  // By part of the name, since asking for a feature such as subgroup-size-control also brings subgroups.
  const isShown = (name) => !setup.hiddenFeatures.some((hidden) => name.includes(hidden));
  for (const owner of [GPUAdapter, GPUDevice]) {
    changeGetter(owner, "features", (real) => new Set([...real].filter(isShown)));
  }
}

export async function sessionOptions({ externalDevice, session }) {
  if (!externalDevice) return session;
  // As an application would make it: with the adapter's features, but WebGPU's default limits.
  const adapter = await navigator.gpu.requestAdapter();
  const device = await adapter.requestDevice({ requiredFeatures: [...adapter.features] });
  return { ...session, executionProviders: [{ ...session.executionProviders[0], device }] };
}

/** Before 1.31.1 the runtime makes its provider first and applies `extra` afterwards, when it is too late. */
export function applyExtraEarly(module, setup) {
  const inModule = (text) => {
    const size = module.lengthBytesUTF8(text) + 1;
    const address = module._malloc(size);
    module.stringToUTF8(text, address, size);
    return address;
  };
  const appendProvider = module._OrtAppendExecutionProvider;
  module._OrtAppendExecutionProvider = (options, ...rest) => {
    for (const entry of Object.entries(setup.session.extra ?? {})) {
      const texts = entry.map(inModule);
      module._OrtAddSessionConfigEntry(options, ...texts);
      for (const address of texts) module._free(address);
    }
    return appendProvider(options, ...rest);
  };
  return module;
}

const ARRAYS = {
  bool: Uint8Array,
  float16: globalThis.Float16Array ?? Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  int4: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint4: Uint8Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

/** Tensors by name, each from its layout and its ArrayBuffer. */
export function decodeTensors(ort, layouts, buffers) {
  const decode = ({ name, type, dims }, n) => [name, new ort.Tensor(type, new ARRAYS[type](buffers[n]), dims)];
  return Object.fromEntries(layouts.map(decode));
}
