// Keeps tensors on the device between runs, as graph capture requires.

export const CAPTURING = { enableGraphCapture: true, preferredOutputLocation: "gpu-buffer" };

const padded = (size) => Math.ceil(size / 16) * 16;

export class Resident {
  #held = new Map();

  constructor(ort, device) {
    Object.assign(this, { ort, device });
  }

  /** Once a session has been made with `options`. */
  static async of(ort, options) {
    return new Resident(ort, options.executionProviders[0].device ?? (await ort.env.webgpu.device));
  }

  /** The names of those whose buffer is among `buffers`. */
  namesOf(buffers) {
    return [...this.#held].filter(([, { tensor }]) => buffers.has(tensor.gpuBuffer)).map(([name]) => name);
  }

  put(name, { type, dims, data }) {
    const bytes = new Uint8Array(padded(data.byteLength));
    bytes.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
    if (!this.#held.has(name)) {
      const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
      const buffer = this.device.createBuffer({ size: bytes.length, usage });
      this.#held.set(name, { tensor: this.ort.Tensor.fromGpuBuffer(buffer, { dataType: type, dims }), like: data });
    }
    this.device.queue.writeBuffer(this.#held.get(name).tensor.gpuBuffer, 0, bytes);
  }

  /**
   * `inputs` and `outputs` name the buffer of each of the model's own. The session allocates the outputs that are
   * no inputs, since a replay of the native provider can throw on a buffer that it was given for one.
   */
  async run(session, inputs, outputs, options = {}) {
    const given = new Map(inputs.map(([, buffer]) => [buffer, this.#held.get(buffer).tensor]));
    const bound = (buffers) => Object.fromEntries(buffers.map(([name, buffer]) => [name, given.get(buffer) ?? null]));
    const results = await session.run(bound(inputs), bound(outputs), options);
    for (const [name, buffer] of outputs) if (!given.has(buffer)) this.#held.get(buffer).tensor = results[name];
  }

  async read(name) {
    const { tensor, like } = this.#held.get(name);
    const size = padded(like.byteLength);
    const staging = this.device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
    const encoder = this.device.createCommandEncoder();
    encoder.copyBufferToBuffer(tensor.gpuBuffer, 0, staging, 0, size);
    this.device.queue.submit([encoder.finish()]);
    await staging.mapAsync(GPUMapMode.READ);
    const data = new like.constructor(staging.getMappedRange().slice(0, like.byteLength));
    staging.destroy();
    return { type: tensor.type, dims: tensor.dims, data };
  }
}
