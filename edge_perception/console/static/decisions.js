// What an operator does with the selected candidate: decide, look again, write a note, and undo.
import { byId } from "./dom.js";
import { say, sayFailure } from "./messages.js";
import { findCandidate, model, on } from "./model.js";
import { isPictureReady } from "./picture.js";
import { advanceAfter, asSeen, review, select } from "./selection.js";
import { command } from "./station.js";
import { ensureUnlocked } from "./token.js";

const BUTTONS = { confirm: "confirmed", unsure: "unsure", dismiss: "dismissed" };
let history = []; // this operator's own changes, each with the command that was sent

/** Keeps the changes that the station has stored, so that they can be undone after a reload. */
function saveHistory() {
  const stored = history.filter(({ action }) => action);
  sessionStorage[`history ${model.general.mission.id}`] = JSON.stringify(stored);
  showButtons();
}

function loadHistory() {
  history = JSON.parse(sessionStorage[`history ${model.general.mission.id}`] ?? "[]");
}

function mayAct() {
  if (model.lostSince) say("Nothing can be changed without the station.", "warning");
  return !model.lostSince && ensureUnlocked();
}

function showCandidate(id) {
  const candidate = findCandidate(id);
  if (candidate) select(candidate);
}

const hasCandidate = () => review.selected !== null && !review.isGone;

/** Reports how a command ends, and offers to undo it. */
function track(sent, { id, what, done }) {
  const change = { id, what, sent };
  history.push(change);
  sent
    .then(
      ({ action }) => {
        change.action = action;
        if (history.at(-1) === change) say(done);
      },
      (error) => {
        if (history.includes(change)) history.splice(history.indexOf(change), 1);
        sayFailure(`Not stored: ${what} on ${id}, since ${error.message}.`, () =>
          showCandidate(id),
        );
      },
    )
    .finally(saveHistory);
  showButtons();
}

export function decide(status) {
  if (!hasCandidate() || !mayAct()) return;
  if (performance.now() < review.seenAt || !isPictureReady()) {
    return say("Not decided: this candidate had only just appeared.", "warning");
  }
  const { id, evidence, status: seenStatus } = asSeen();
  const sent = command("decide", { id, status, evidence, seen_status: seenStatus });
  track(sent, { id, what: "the decision", done: `${id} is ${status}.` });
  advanceAfter(status, sent);
}

export async function undo() {
  if (!history.length) return say("There is nothing to undo.");
  if (!mayAct()) return;
  const change = history.pop();
  const { id, what } = change;
  try {
    await command("undo", { action: change.action ?? (await change.sent).action });
    showCandidate(id);
    say(`Undone: ${what} on ${id}.`);
  } catch (error) {
    if (model.lostSince) history.push(change);
    sayFailure(`Not undone: ${what} on ${id}, since ${error.message}.`);
  }
  saveHistory();
}

export function lookAgain() {
  if (!model.setup.is_live) return say("No drone flies in a stored mission.");
  if (!hasCandidate() || !mayAct()) return;
  const { id } = review.selected;
  command("look-again", { id }).then(
    () => say(`The nearest free drone will be advised to look at ${id}.`),
    (error) => sayFailure(`No closer look: ${error.message}.`),
  );
}

export function writeNote() {
  if (!hasCandidate() || !mayAct()) return;
  const { id, note: before } = review.selected;
  const field = byId("note-text");
  byId("note-title").textContent = `Note on ${id}`;
  field.maxLength = model.setup.max_text_length;
  field.value = before;
  byId("note-form").onsubmit = () => {
    const sent = command("note", { id, text: field.value, seen_text: before });
    track(sent, { id, what: `the note “${field.value}”`, done: `The note on ${id} is stored.` });
  };
  byId("note-dialog").showModal();
}

function showButtons() {
  for (const button of byId("actions").children) {
    button.disabled = Boolean(model.lostSince) || !hasCandidate();
  }
  byId("look-again").disabled ||= !model.setup?.is_live || !review.selected.place;
  byId("undo").disabled = Boolean(model.lostSince) || !history.length;
}

export function startDecisions() {
  for (const [id, status] of Object.entries(BUTTONS)) byId(id).onclick = () => decide(status);
  byId("look-again").onclick = lookAgain;
  byId("write-note").onclick = writeNote;
  byId("undo").onclick = undo;
  on("changes", ({ isNewMission }) => {
    if (isNewMission) loadHistory();
    showButtons();
  });
  on("selection", showButtons);
  on("connection", showButtons);
  showButtons();
}
