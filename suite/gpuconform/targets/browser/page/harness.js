// Answers Python's requests. The runtime lives in a Web Worker, which can be replaced for much less than a page.

import { pack, unpack } from "./wire.js";

const socket = Object.assign(new WebSocket(new URL("socket", location).href.replace("http", "ws")), {
  binaryType: "arraybuffer",
});
const giveUp = (error) => socket.send(pack({ broken: String(error) }));
let compiled, worker;

async function describe() {
  const adapter = await navigator.gpu?.requestAdapter();
  if (!adapter) return {};
  const { vendor, architecture, description, driver = "", subgroupMinSize = null } = adapter.info;
  const features = [...adapter.features];
  return { vendor, architecture, description, driver, subgroupMinSize, features, userAgent: navigator.userAgent };
}

async function replaceWorker({ module }) {
  compiled ??= await WebAssembly.compileStreaming(fetch(`${module}.wasm`));
  worker?.terminate();
  worker = new Worker("worker.js", { type: "module" });
  worker.onmessage = ({ data }) => socket.send(data);
  worker.onerror = (event) => giveUp(event.message ?? "the Web Worker did not start");
}

async function serve([request, attachments]) {
  if (request.method === "describe") return socket.send(pack(await describe()));
  if (request.release) {
    await replaceWorker(request.release);
    request.release.compiled = compiled;
  }
  worker.postMessage({ request, attachments }, attachments);
}

socket.onmessage = ({ data }) => serve(unpack(data)).catch(giveUp);
