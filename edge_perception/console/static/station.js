// Talks to the station: follows its changes, and sends commands with the token.
import { applyChanges, emit, model, reached } from "./model.js";

const LOST_AFTER_MS = 4000;
const RETRY_MS = 500;
const REPLY_TIMEOUT_MS = 8000;
const COMMAND_TIMEOUT_MS = 30000; // longer than the server waits for its host
const WHOLE_TIMEOUT_MS = 60000; // a whole mission may take long on a weak link
let lastCommand = Promise.resolve();
let heardAt = new Date();
let silenceTimer;

/** Fetches with the token. An Error has a message for the operator, and any status as its cause. */
export async function request(path, options = {}, timeoutMs = REPLY_TIMEOUT_MS) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(localStorage.token ?? "")}` };
  const reply = await fetch(path, {
    ...options,
    headers,
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => {
    throw new Error("the station didn't answer");
  });
  if (!reply.ok) throw new Error(await reply.text(), { cause: reply.status });
  return reply;
}

export const fetchJson = async (path, timeoutMs) => (await request(path, {}, timeoutMs)).json();

export async function loadSetup() {
  model.setup = await fetchJson("api/setup");
  emit("connection");
}

/** Sends a command after all earlier ones. Resolves to the reply, once the model shows its effect. */
export async function command(name, fields) {
  const body = fields instanceof Blob ? fields : JSON.stringify(fields);
  const path = `api/missions/${model.general.mission.id}/${name}`;
  const sent = lastCommand.then(() => request(path, { method: "POST", body }, COMMAND_TIMEOUT_MS));
  lastCommand = sent.catch(() => {});
  const reply = await (await sent).json();
  await reached(reply);
  return reply;
}

/** Asks again and again. The station answers as soon as it has news, and twice a second at least. */
export async function followStation() {
  for (;;) {
    let changes;
    try {
      changes = await fetchJson(
        `api/changes?epoch=${model.epoch}&since=${model.version}`,
        model.epoch ? REPLY_TIMEOUT_MS : WHOLE_TIMEOUT_MS,
      );
      if (changes.is_whole) await loadSetup();
    } catch {
      if (!model.epoch) setLost(heardAt);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      continue;
    }
    expectNews();
    applyChanges(changes);
    setLost(null);
  }
}

function expectNews() {
  heardAt = new Date();
  clearTimeout(silenceTimer);
  silenceTimer = setTimeout(() => setLost(heardAt), LOST_AFTER_MS);
}

function setLost(since) {
  if (model.lostSince === since) return;
  model.lostSince = since;
  emit("connection");
}
