// Holds one runtime, and takes it from trial to trial for as long as it can be shown to start each one cold.

import { destroyBuffers, deviceRequests, loss, lost, shareDevices, validationError } from "./devices.js";
import { bundleHoldsState, endSessionCreation, keepGivenBuffers, loadThroughHere, useCompiled } from "./module.js";
import { forgetShaders, recordDevice, startRecording, takeDownloads, takeRecord } from "./recorder.js";
import { CAPTURING, Resident } from "./resident.js";
import { decodeTensors, restrictWebGpu, sessionOptions } from "./setup.js";

const VERBOSE = 0;
const INFO = 1;
// web@1.23 logs the key of each dispatch only at the level of the run.
const RUN_OPTIONS = { logSeverityLevel: INFO };
const CHUNK = 1 << 14;
const sessions = new Map();
const loaded = []; // also those that have lost their slot
let ort, bundle, setup, options, resident;
let imports = 0;
let earlierRequests = 0;
let hasFailed = false;

function encodeTensor({ type, dims, data }) {
  const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  let text = "";
  for (let n = 0; n < bytes.length; n += CHUNK) text += String.fromCharCode.apply(null, bytes.subarray(n, n + CHUNK));
  return { type, dims, base64: btoa(text) };
}

/** Older releases let a C++ exception out as a bare address, and at most log its message. */
function describe(thrown, log) {
  if (thrown instanceof Error) return String(thrown);
  return `an uncaught C++ exception ${log.findLast((line) => line.includes("[E:")) ?? ""}`.replace(/\S*\d{4}-.*?\] /, "");
}

/** The runtime's failures are answers. Anything else that goes wrong in this worker breaks the trial. */
async function recorded(action) {
  let answer, thrown;
  try {
    answer = await action();
  } catch (error) {
    thrown = error;
  }
  const invalid = await validationError();
  const record = takeRecord();
  if (lost) throw new Error(lost);
  const fatal = thrown instanceof WebAssembly.RuntimeError;
  const errors = [invalid, thrown !== undefined && describe(thrown, record.log)].filter(Boolean);
  const error = errors.find((text) => !text.includes("due to a previous error")) ?? errors[0] ?? "";
  // These unwind the runtime's stack without its knowledge.
  hasFailed ||= fatal || (thrown !== undefined && !(thrown instanceof Error));
  return { ...answer, ...record, fatal, error };
}

const fetchTensors = async (layouts, place) => decodeTensors(ort, layouts, await (await fetch(place)).arrayBuffer());

function failedRun(error) {
  // The native provider's exceptions skip its destructors, which leaves its context alive.
  hasFailed ||= !bundleHoldsState();
  throw error;
}

async function importBundle() {
  // Another fragment makes it another module, with variables of its own.
  ort = await import(`./${bundle}#${imports++}`);
  loadThroughHere(ort);
  ort.env.wasm.numThreads = 1;
  // Between them, these make both providers log the key of each dispatch.
  ort.env.debug = true;
  ort.env.logLevel = "info";
}

const methods = {
  async start(given) {
    ({ bundle, setup } = given);
    restrictWebGpu(setup);
    shareDevices(recordDevice);
    startRecording();
    useCompiled(given.module, given.compiled);
    await importBundle();
    options = await sessionOptions(setup);
    return {};
  },

  /** The native provider drops its caches with its last session, and JSEP with its bundle. */
  async coolDown(next) {
    if (hasFailed) return { isCold: false };
    const { error } = await recorded(async () => {
      for (const session of loaded.splice(0)) await session.release();
      sessions.clear();
      resident = undefined;
      takeDownloads();
      destroyBuffers();
      forgetShaders();
      earlierRequests = deviceRequests;
      Object.assign(setup, next);
      options = await sessionOptions(setup);
      if (bundleHoldsState()) await importBundle();
    });
    return { isCold: !error };
  },

  load: ({ slot, model, externalData, captured }) =>
    recorded(async () => {
      // At this level a session logs where its nodes are placed.
      const all = { ...options, ...(captured && CAPTURING), externalData, logSeverityLevel: VERBOSE };
      const session = await ort.InferenceSession.create(model, all).finally(endSessionCreation);
      sessions.set(slot, session);
      loaded.push(session);
      return { hasAskedForDevice: deviceRequests > earlierRequests };
    }),

  run: ({ slot, layouts, inputs }) =>
    recorded(async () => {
      const session = sessions.get(slot);
      const results = await session.run(await fetchTensors(layouts, inputs), RUN_OPTIONS).catch(failedRun);
      return { outputs: session.outputNames.map((name) => encodeTensor(results[name])) };
    }),

  runResident: ({ slot, layouts, puts, inputs, outputs }) =>
    recorded(async () => {
      keepGivenBuffers();
      resident ??= await Resident.of(ort, options);
      for (const [name, tensor] of Object.entries(await fetchTensors(layouts, puts))) resident.put(name, tensor);
      takeDownloads();
      await resident.run(sessions.get(slot), inputs, outputs, RUN_OPTIONS).catch(failedRun);
      const readOnHost = resident.namesOf(takeDownloads());
      const results = await Promise.all(outputs.map(([, buffer]) => resident.read(buffer)));
      return { outputs: results.map(encodeTensor), readOnHost };
    }),
};

const giveUp = (error) => postMessage({ broken: String(error) });
onmessage = ({ data }) => Promise.race([methods[data.method](data.argument), loss]).then(postMessage, giveUp);
