// The page's copy of the mission, which the station's changes keep up to date.

const SECTIONS = ["candidates", "drones", "tracks", "coverage", "links"];
const IN_VIEW_S = 1.5;
const listeners = { changes: [], connection: [], selection: [] };
const awaited = []; // for `reached`
let clock = { now: 0, utc: 0, at: 0 };

export const model = {
  setup: null, // what this console offers: see `_setup` in routes.py
  general: {}, // the mission, the notice, the area and the progress
  ...Object.fromEntries(SECTIONS.map((name) => [name, new Map()])),
  epoch: "",
  version: 0,
  lostSince: null, // a Date while the station is silent
};

export const on = (event, listener) => listeners[event].push(listener);

/** A fault in one part of the page must not keep the news from the others. */
export function emit(event, detail) {
  for (const listener of listeners[event]) {
    try {
      listener(detail);
    } catch (error) {
      reportError(error);
    }
  }
}

/** Applies a reply of the station. Listeners get it too, with `isNewMission` added. */
export function applyChanges(changes) {
  const isNewMission = changes.is_whole && changes.general.mission.id !== model.general.mission?.id;
  for (const name of SECTIONS) {
    if (changes.is_whole) model[name].clear();
    for (const [key, item] of Object.entries(changes[name])) {
      if (item) model[name].set(key, item);
      else model[name].delete(key);
    }
  }
  Object.assign(model.general, changes.general);
  Object.assign(model, { epoch: changes.epoch, version: changes.version });
  clock = { now: changes.now, utc: changes.utc, at: performance.now() };
  emit("changes", { ...changes, isNewMission });
  for (const { reply, resolve } of awaited.splice(0)) {
    if (reply.epoch !== model.epoch || includes(reply)) resolve();
    else awaited.push({ reply, resolve });
  }
}

export const hasChanged = (changes, section) =>
  changes.is_whole || Object.keys(changes[section]).length > 0;

/** Resolves once the model shows what a command did. */
export const reached = (reply) =>
  new Promise((resolve) => (includes(reply) ? resolve() : awaited.push({ reply, resolve })));
const includes = ({ epoch, version }) => epoch === model.epoch && version <= model.version;

/** Looks a candidate up by its id, or by one that it had before it was merged with another. */
export const findCandidate = (id) =>
  model.candidates.get(id) ??
  [...model.candidates.values()].find((each) => each.aliases.includes(id));

// Moments are on the station's clock, since a tablet's own may be wrong.
export const ageOf = (moment) => clock.now - moment + (performance.now() - clock.at) / 1e3;
export const dateOf = (moment) => new Date((clock.utc - clock.now + moment) * 1e3);
export const isInView = (candidate) =>
  model.setup.is_live &&
  !model.lostSince &&
  candidate.live &&
  clock.now - candidate.seen_at < IN_VIEW_S;
