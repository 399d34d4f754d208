// Holds one runtime, and takes it from context to context for as long as each can be shown to start cold.

import { endContext, hasAskedForDevice, keepDevices, loss, validationError } from "./devices.js";
import { recordDevice, recordRequest, startContext, startRecording, takeDownloads, takeRecord } from "./recorder.js";
import { bundleHoldsState, endSessionCreation, fetchRelease, keepGivenBuffers, newRuntime } from "./release.js";
import { CAPTURING, Resident } from "./resident.js";
import { decodeTensors, restrictWebGpu, sessionOptions } from "./setup.js";
import { pack } from "./wire.js";

const VERBOSE = 0;
const INFO = 1;
// web@1.23 logs the key of each dispatch only at the level of the run.
const RUN_OPTIONS = { logSeverityLevel: INFO };
const setup = {};
const sessions = new Map();
const loaded = []; // also those that have lost their slot
let ort, options, resident;
let isInDisorder = false;

/** Older releases let a C++ exception out as a bare address, and at most log its message. */
function describe(thrown, log) {
  if (thrown instanceof Error) return String(thrown);
  return `an uncaught C++ exception ${log.findLast((line) => line.includes("[E:")) ?? ""}`.replace(/\S*\d{4}-.*?\] /, "");
}

/** The runtime's failures are answers. Anything else that goes wrong in this worker breaks the page. */
async function recorded(action) {
  let answer, thrown;
  try {
    answer = await action();
  } catch (error) {
    thrown = error;
  }
  const invalid = await validationError();
  const record = await takeRecord();
  const fatal = thrown instanceof WebAssembly.RuntimeError;
  const errors = [invalid, thrown !== undefined && describe(thrown, record.log)].filter(Boolean);
  const error = errors.find((text) => !text.includes("due to a previous error")) ?? errors[0] ?? "";
  // These unwind the runtime's stack without its knowledge.
  isInDisorder ||= fatal || (thrown !== undefined && !(thrown instanceof Error));
  return { ...answer, ...record, fatal, error, isInDisorder, hasAskedForDevice };
}

function failedRun(error) {
  // A kernel that returns a failure leaves the native provider in order, but one that throws skips its destructors.
  // On a device of ours nothing would show that the context had outlived even the first kind.
  const hasReturned = String(error).includes("Non-zero status code returned");
  isInDisorder ||= !bundleHoldsState() && (setup.externalDevice || !hasReturned);
  throw error;
}

async function start(release) {
  restrictWebGpu(setup);
  keepDevices({ onDevice: recordDevice, onRequest: recordRequest });
  startRecording();
  await fetchRelease(release, setup);
}

/** The native provider drops its caches with its last session, and JSEP with its bundle. */
async function newContext(context) {
  const isReleased = await Promise.all(loaded.splice(0).map((session) => session.release())).catch(() => false);
  sessions.clear();
  resident = undefined;
  endContext();
  takeDownloads();
  await takeRecord();
  startContext(context.tap);
  Object.assign(setup, context.setup);
  if (!ort || bundleHoldsState()) ort = newRuntime();
  options = await sessionOptions(setup);
  return isReleased;
}

const methods = {
  async load({ slot, url, externalData, captured }, [bytes]) {
    // At this level a session logs where its nodes are placed.
    const all = { ...options, ...(captured && CAPTURING), externalData, logSeverityLevel: VERBOSE };
    const session = await ort.InferenceSession.create(url ?? bytes, all).finally(endSessionCreation);
    sessions.set(slot, session);
    loaded.push(session);
  },

  async run({ slot, layouts }, buffers) {
    const session = sessions.get(slot);
    const results = await session.run(decodeTensors(ort, layouts, buffers), RUN_OPTIONS).catch(failedRun);
    return { outputs: session.outputNames.map((name) => results[name]) };
  },

  async runResident({ slot, layouts, inputs, outputs }, buffers) {
    keepGivenBuffers();
    resident ??= await Resident.of(ort, options);
    for (const [name, tensor] of Object.entries(decodeTensors(ort, layouts, buffers))) resident.put(name, tensor);
    takeDownloads();
    await resident.run(sessions.get(slot), inputs, outputs, RUN_OPTIONS).catch(failedRun);
    const readOnHost = resident.namesOf(takeDownloads());
    return { outputs: await Promise.all(outputs.map(([, buffer]) => resident.read(buffer))), readOnHost };
  },
};

/** The first request of a worker brings its release, and the first of a context its setup. */
async function serve({ request, attachments }) {
  if (request.release) await start(request.release);
  if (request.context && !(await newContext(request.context))) return pack({ cannotCoolDown: true });
  const { outputs = [], ...answer } = await recorded(() => methods[request.method](request, attachments));
  const layouts = outputs.map(({ type, dims }) => ({ type, dims }));
  return pack({ ...answer, layouts }, outputs.map(({ data }) => data));
}

onmessage = async ({ data }) => {
  const reply = await Promise.race([loss, serve(data)]).catch((error) => pack({ broken: String(error) }));
  postMessage(reply, [reply]);
};
