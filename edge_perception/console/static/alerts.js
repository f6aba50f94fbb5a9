// Calls for attention: for a strong new candidate, a drone that falls silent, and a lost station.
import { byId, setText } from "./dom.js";
import { model, on } from "./model.js";
import { review, select, statusOf } from "./selection.js";
import { counted } from "./words.js";

export const STRONG_RANK = 0.6;
const TONES_HZ = { candidate: [880, 1175, 1568], loss: [440, 311, 440, 311] };
const TONE_S = 0.14;
const MIN_PAUSE_S = 2;
const audio = new AudioContext();
const playedAt = {};
let announced = new Set();
let silentDrones = new Set();
let waiting = [];

const isMuted = () => localStorage.isMuted === "true";
const isStrong = (candidate) => candidate.status === "candidate" && candidate.rank >= STRONG_RANK;

function play(kind) {
  if (isMuted() || audio.state !== "running" || audio.currentTime - playedAt[kind] < MIN_PAUSE_S) {
    return;
  }
  playedAt[kind] = audio.currentTime;
  TONES_HZ[kind].forEach((frequency, n) => {
    const tone = new OscillatorNode(audio, { frequency, type: "triangle" });
    const start = audio.currentTime + n * TONE_S;
    tone.connect(new GainNode(audio, { gain: 0.5 })).connect(audio.destination);
    tone.start(start);
    tone.stop(start + TONE_S * 0.85);
  });
}

export function toggleSound() {
  localStorage.isMuted = byId("sound").ariaPressed === "true";
  showSound();
  play("candidate");
}

/** A browser stays silent until the page has been touched, and the operator must know that. */
function showSound() {
  const isBlocked = !isMuted() && audio.state !== "running";
  setText(byId("sound"), isMuted() ? "Sound off" : isBlocked ? "Tap for sound" : "Sound on");
  byId("sound").ariaPressed = !isMuted() && !isBlocked;
  byId("sound").classList.toggle("attention", isBlocked);
  byId("sound").hidden = !model.setup?.is_live;
}

export function goToArrival() {
  if (waiting.length) select(model.candidates.get(waiting[0]));
}

function showArrivals() {
  waiting = waiting.filter(
    (id) =>
      id !== review.selected?.id &&
      model.candidates.has(id) &&
      statusOf(model.candidates.get(id)) === "candidate",
  );
  waiting.sort((a, b) => model.candidates.get(b).rank - model.candidates.get(a).rank);
  byId("arrival").hidden = !waiting.length;
  setText(byId("arrival-text"), counted(waiting.length, "strong new candidate"));
}

function noticeChanges(changes) {
  if (changes.isNewMission) [announced, waiting] = [new Set(), []];
  const fresh = Object.values(changes.candidates).filter(
    (each) => each && isStrong(each) && !announced.has(each.id),
  );
  fresh.forEach(({ id }) => announced.add(id));
  const silent = [...model.drones.values()]
    .filter((drone) => drone.is_silent)
    .map((drone) => drone.name);
  if (!changes.isNewMission && model.setup.is_live) {
    waiting.push(...fresh.map(({ id }) => id));
    if (fresh.length) play("candidate");
    if (silent.some((name) => !silentDrones.has(name))) play("loss");
  }
  silentDrones = new Set(silent);
  showArrivals();
}

export function startAlerts() {
  // After the click, so that one on "Tap for sound" doesn't find the sound on, and mute it.
  for (const event of ["click", "keyup"]) addEventListener(event, () => audio.resume());
  audio.onstatechange = showSound;
  byId("sound").onclick = toggleSound;
  byId("arrival").onclick = goToArrival;
  on("changes", noticeChanges);
  on("selection", showArrivals);
  on("connection", () => {
    showSound();
    if (model.lostSince && model.setup?.is_live) play("loss");
  });
}
