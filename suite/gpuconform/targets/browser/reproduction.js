// Replays the trial that this page holds. It follows setup.js and resident.js in one script.

const THERE = "The fault is there.";
const GONE = "The result is right.";
const SMALLEST_NORMAL = { float16: 2 ** -14, float32: 2 ** -126 };

const trial = JSON.parse(document.getElementById("trial").textContent);
const say = (line) => document.getElementById("log").append(`${line}\n`);
const bytesOf = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const unpack = (ort, { layouts, bytes }) => decodeTensors(ort, layouts, bytes.map((text) => bytesOf(text).buffer));

function differs(name, got, wanted, { data: bounds }) {
  const [gotType, wantedType] = [got, wanted].map(({ type, dims }) => `${type}[${dims}]`);
  if (gotType !== wantedType) {
    say(`${name}: got ${gotType}, expected ${wantedType}`);
    return true;
  }
  const wrong = [...wanted.data.keys()].filter((n) => {
    const [a, b, bound] = [got.data[n], wanted.data[n], bounds[n % bounds.length]];
    const close = bound > 0 && Math.abs(Number(a) - Number(b)) <= bound;
    const flushed = a === 0 && Math.abs(b) < SMALLEST_NORMAL[wanted.type];
    return !(a === b || Object.is(a, b) || close || flushed || bound === Infinity);
  });
  if (wrong.length) say(`${name}: ${wrong.length} of ${wanted.data.length} elements are wrong`);
  for (const n of wrong.slice(0, 8)) say(`  [${n}] got ${got.data[n]}, expected ${wanted.data[n]}`);
  return wrong.length > 0;
}

/** Stand between the runtime and the loader of its WebAssembly module, to reach that module. */
async function hookLoader(ort) {
  const files = new URL(`./node_modules/onnxruntime-web/dist/${trial.module}`, location);
  const { default: load } = await import(`${files}.mjs`);
  globalThis.loadHooked = async (config) => applyExtraEarly(await load(config), trial.setup);
  ort.env.wasm.wasmPaths = { mjs: "data:text/javascript,export default loadHooked", wasm: `${files}.wasm` };
}

async function replay() {
  if (!(await navigator.gpu?.requestAdapter())) throw new Error("this browser offers no WebGPU adapter");
  restrictWebGpu(trial.setup);
  const ort = await import(`./node_modules/onnxruntime-web/dist/${trial.bundle}`);
  ort.env.wasm.numThreads = 1;
  if (trial.setup.session.extra) await hookLoader(ort);
  // Without this, JSEP answers a shader that does not compile with zeros.
  ort.env.debug = true;
  say(`onnxruntime-web ${ort.env.versions.web}`);
  const options = await sessionOptions(trial.setup);
  const sessions = new Map();
  let outputs, resident;
  for (const { name, slot, model, inputs, captured } of trial.steps) {
    say(`running ${name}`);
    try {
      const all = { ...options, ...(captured && CAPTURING) };
      if (!sessions.has(slot)) sessions.set(slot, await ort.InferenceSession.create(bytesOf(model), all));
      const session = sessions.get(slot);
      if (captured) {
        resident ??= await Resident.of(ort, options);
        for (const [buffer, tensor] of Object.entries(unpack(ort, captured.puts))) resident.put(buffer, tensor);
        await resident.run(session, captured.inputs, captured.outputs);
        outputs = await Promise.all(captured.outputs.map(([, buffer]) => resident.read(buffer)));
      } else {
        const results = await session.run(unpack(ort, inputs));
        outputs = session.outputNames.map((output) => results[output]);
      }
    } catch (error) {
      if (String(error).includes("no available backend")) throw error;
      say(`  ${error}`);
      outputs = null;
    }
  }
  if (trial.mustReject) return outputs ? `${THERE} The model is invalid, yet it gave a result.` : GONE;
  if (!outputs) return THERE;
  const bounds = unpack(ort, trial.bounds);
  const wrong = Object.entries(unpack(ort, trial.expected)).filter(([name, wanted], n) =>
    differs(name, outputs[trial.firstOutput + n], wanted, bounds[name]),
  );
  return wrong.length ? THERE : GONE;
}

document.getElementById("verdict").textContent = await replay().catch((error) => `It cannot run: ${error}`);
