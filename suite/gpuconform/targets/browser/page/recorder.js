// The half of the tap that records: what the runtime logs, and what it asks of WebGPU.

let tap = {};
let log = [];
let commands = [];
let downloaded = new Set();
let origins = new WeakMap(); // the shader of each module and pipeline of this context
let numbers = { of: new WeakMap(), next: 0 }; // the buffers of this context, by their first use
const bindings = new WeakMap(); // of each bind group
const passes = new WeakMap(); // the pipeline and bind groups that each pass has set
const uniforms = new WeakMap(); // the bytes of each uniform buffer
const writable = new WeakMap(); // the ranges of each buffer that are mapped for writing

const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Call `observe(result, ...arguments)` after each call of a method. In a dry run `dryResult` replaces the call. */
function watch(owner, method, observe, dryResult) {
  const real = owner[method];
  owner[method] = function (...given) {
    const result = tap.isDry && dryResult ? dryResult() : real.apply(this, given);
    const observed = (value) => (observe.call(this, value, ...given), value);
    return result instanceof Promise ? result.then(observed) : observed(result);
  };
}

function placeOf({ buffer, offset = 0 }) {
  if (buffer && !numbers.of.has(buffer)) numbers.of.set(buffer, numbers.next++);
  return [numbers.of.get(buffer) ?? -1, offset];
}

function transfer(kind, size, spans, bytes) {
  if (!tap.traces) return;
  commands.push({ kind, size, places: spans.map(placeOf), digest: bytes && crypto.subtle.digest("SHA-1", bytes) });
}

function upload(buffer, offset, bytes) {
  if (!(buffer.usage & GPUBufferUsage.UNIFORM)) return transfer("upload", bytes.length, [{ buffer, offset }], bytes);
  const held = (offset && uniforms.get(buffer)) || [];
  bytes.forEach((byte, n) => (held[offset + n] = byte));
  uniforms.set(buffer, held);
}

function dispatch(pass, grid) {
  const { pipeline, groups } = passes.get(pass);
  const command = { kind: "dispatch", origin: origins.get(pipeline) };
  commands.push(command);
  if (!tap.traces) return;
  const bound = groups.flatMap((group) => bindings.get(group));
  const isUniform = ({ buffer }) => uniforms.has(buffer);
  const sizeOf = ({ buffer, offset = 0, size }) => size ?? buffer.size - offset;
  command.grid = grid;
  const storage = bound.filter((binding) => !isUniform(binding));
  command.bindings = storage.map(sizeOf);
  command.places = storage.map(placeOf);
  command.uniforms = bound.filter(isUniform).map(({ buffer }) => hex(uniforms.get(buffer)));
}

function recordPasses() {
  const { prototype } = GPUComputePassEncoder;
  const nothing = () => {};
  watch(GPUCommandEncoder.prototype, "beginComputePass", (pass) => passes.set(pass, { groups: [] }));
  watch(prototype, "setPipeline", function (_, pipeline) { passes.get(this).pipeline = pipeline; }, nothing);
  watch(prototype, "setBindGroup", function (_, n, group) { passes.get(this).groups[n] = group; }, nothing);
  watch(prototype, "dispatchWorkgroups", function (_, x, y = 1, z = 1) { dispatch(this, [x, y, z]); }, nothing);
  watch(prototype, "dispatchWorkgroupsIndirect", function () { dispatch(this, []); }, nothing);
}

function recordTransfers() {
  watch(GPUCommandEncoder.prototype, "copyBufferToBuffer", (_, source, from, destination, to, size) => {
    if (destination.usage & GPUBufferUsage.MAP_READ) downloaded.add(source);
    transfer("copy", size ?? source.size - from, [{ buffer: source, offset: from }, { buffer: destination, offset: to }]);
  });
  watch(GPUCommandEncoder.prototype, "clearBuffer", (_, buffer, offset = 0, size = buffer.size - offset) =>
    transfer("clear", size, [{ buffer, offset }]),
  );
  watch(GPUQueue.prototype, "writeBuffer", (_, buffer, offset, data, start = 0, count) => {
    if (!tap.traces) return;
    const unit = data.BYTES_PER_ELEMENT ?? 1;
    const size = count === undefined ? data.byteLength - start * unit : count * unit;
    // A copy, since the runtime's memory is shared, and shared memory cannot be hashed.
    upload(buffer, offset, new Uint8Array(data.buffer ?? data, (data.byteOffset ?? 0) + start * unit, size).slice());
  });
  watch(GPUBuffer.prototype, "getMappedRange", function (range, offset = 0) {
    if (this.usage & GPUBufferUsage.MAP_READ) transfer("readback", range.byteLength, [{ buffer: this, offset }]);
    else if (tap.traces) writable.set(this, [...(writable.get(this) ?? []), { range, offset }]);
  });
  const { unmap } = GPUBuffer.prototype;
  GPUBuffer.prototype.unmap = function () {
    for (const { range, offset } of writable.get(this) ?? []) upload(this, offset, new Uint8Array(range));
    writable.delete(this);
    unmap.call(this);
  };
}

export function startRecording() {
  for (const level of ["log", "info", "warn", "error"]) console[level] = (...words) => log.push(words.join(" "));
  recordPasses();
  recordTransfers();
}

export function recordDevice(device) {
  const dryPipeline = () => ({ getBindGroupLayout: () => ({}) });
  const notePipeline = (pipeline, { compute: { module, constants = {} } }) =>
    origins.set(pipeline, { ...origins.get(module), overrides: Object.entries(constants) });
  // An empty tensor is bound to nothing. WebGPU would refuse that, but a dry run does not ask it.
  const noteGroup = (group, { entries }) =>
    tap.traces && bindings.set(group, Array.from(entries, ({ resource }) => resource ?? { size: 0 }));
  watch(device, "createShaderModule", (module, { code, label }) => origins.set(module, { code, label }), Object);
  watch(device, "createComputePipeline", notePipeline, dryPipeline);
  watch(device, "createComputePipelineAsync", notePipeline, async () => dryPipeline());
  watch(device, "createBindGroup", noteGroup, Object);
}

export function recordRequest(descriptor) {
  if (tap.traces) commands.push({ kind: "device", ...descriptor });
}

/** A pipeline from before this has no shader in a record, which shows that the runtime's cache was not cold. */
export function startContext(request) {
  [tap, origins, numbers] = [request, new WeakMap(), { of: new WeakMap(), next: 0 }];
}

/** The buffers that have been copied to the host since the last call. */
export function takeDownloads() {
  const taken = downloaded;
  downloaded = new Set();
  return taken;
}

/** What has happened since the last call. Each dispatch gives its shader's place in `shaders`. */
export async function takeRecord() {
  const record = { log, commands };
  [log, commands] = [[], []];
  const places = new Map();
  for (const command of record.commands) {
    if (command.digest) command.digest = hex(new Uint8Array(await command.digest, 0, 8));
    if (command.kind !== "dispatch") continue;
    if (!places.has(command.origin)) places.set(command.origin, places.size);
    command.origin = places.get(command.origin);
  }
  return { ...record, shaders: [...places.keys()] };
}
