// Keeps the order of review, and which candidate this operator has before them.
//
// Only the operator moves the selection. New candidates, new ranks and other operators' decisions
// reorder the queue around it, so that a key press always lands on the candidate that is shown.
import { emit, findCandidate, hasChanged, model, on } from "./model.js";

const NOTICED_AFTER_MS = 1500; // a change that has been on the screen for less may have been missed
const MIN_LOOK_MS = 250; // a press that comes sooner is a double tap, meant for the one before
const pendingStatuses = new Map(); // by id: decisions on their way to the station
let versions = []; // of the selected candidate, each with when it appeared

export const review = {
  view: "candidate", // the status that the queue lists
  queue: [], // best first; the selected candidate stays in it whatever becomes of its status
  counts: {}, // by status
  selected: null,
  selectedAt: 0,
  seenAt: 0, // from when a key press can be meant for it
  isGone: false, // the selected candidate has left the map
  unopened: new Set(), // ids that have arrived while the page was open, and were never selected
};

export const statusOf = (candidate) =>
  pendingStatuses.get(candidate.id)?.status ?? candidate.status;

/** The selected candidate as the operator has had time to see it. A decision covers only that. */
export const asSeen = () => versions[lastNoticed()].candidate;

function lastNoticed() {
  const index = versions.findLastIndex(({ at }) => performance.now() - at > NOTICED_AFTER_MS);
  return Math.max(index, 0);
}

/** Whether the selected candidate has been given another status since it was selected. */
export const wasDecidedElsewhere = () => statusOf(review.selected) !== review.view;

export function select(candidate) {
  const isSameQueue =
    review.selected && !wasDecidedElsewhere() && statusOf(candidate) === review.view;
  review.view = statusOf(candidate);
  setSelected(candidate);
  if (isSameQueue) emit("selection", { hasMoved: true });
  else reorder({ hasMoved: true });
}

export function showView(status) {
  review.view = status;
  setSelected(null);
  reorder({ hasMoved: true });
}

export function step(by) {
  const index = Math.min(Math.max(indexOfSelected() + by, 0), review.queue.length - 1);
  if (review.queue[index] && index !== indexOfSelected()) select(review.queue[index]);
}

export const indexOfSelected = () => review.queue.findIndex(({ id }) => id === review.selected?.id);

/** Shows a decision before the station has it, and moves on: to a better arrival, or else down. */
export function advanceAfter(status, stored) {
  const { id } = review.selected;
  const index = indexOfSelected();
  const pending = { status };
  const above = review.queue.slice(0, Math.max(index, 0));
  const next =
    above.find((each) => review.unopened.has(each.id)) ?? review.queue[index + 1] ?? above[0];
  pendingStatuses.set(id, pending);
  setSelected(next);
  reorder({ hasMoved: true });
  const settle = () => {
    if (pendingStatuses.get(id) === pending) pendingStatuses.delete(id);
    reorder({ hasMoved: false });
  };
  stored.then(settle, settle);
}

function setSelected(candidate) {
  Object.assign(review, {
    selected: candidate ?? null,
    selectedAt: performance.now(),
    seenAt: performance.now() + MIN_LOOK_MS,
    isGone: false,
  });
  versions = candidate
    ? [{ candidate: { ...candidate, status: statusOf(candidate) }, at: review.selectedAt }]
    : [];
  review.unopened.delete(candidate?.id);
  sessionStorage.selection = JSON.stringify({ id: candidate?.id, view: review.view });
}

function reorder({ hasMoved }) {
  review.counts = { candidate: 0, unsure: 0, confirmed: 0, dismissed: 0 };
  review.queue = [];
  for (const candidate of model.candidates.values()) {
    const status = statusOf(candidate);
    review.counts[status] += 1;
    if (status === review.view || candidate.id === review.selected?.id) {
      review.queue.push(candidate);
    }
  }
  review.queue.sort((a, b) => b.rank - a.rank || b.created - a.created || (a.id < b.id ? -1 : 1));
  if (!review.selected) setSelected(review.queue[0]);
  emit("selection", { hasMoved });
}

/** After a reload, goes on with the same candidate, unless it has been decided meanwhile. */
function resumeReview() {
  const { id, view } = JSON.parse(sessionStorage.selection ?? "{}");
  const candidate = findCandidate(id);
  // While drones fly, a better candidate may have arrived, and that must not be passed over.
  const startsAtBest = model.setup.is_live && view === "candidate";
  if (candidate && candidate.status === view && !startsAtBest) select(candidate);
  else showView("candidate");
}

function followSelected() {
  const present = findCandidate(review.selected.id);
  review.isGone = !present;
  if (!present || present === review.selected) return;
  review.selected = present;
  versions = [...versions.slice(lastNoticed()), { candidate: present, at: performance.now() }];
}

export function startSelection() {
  let known = new Set();
  on("changes", (changes) => {
    if (changes.isNewMission) {
      known = new Set(model.candidates.keys());
      review.unopened.clear();
      const wasReviewing = review.selected !== null;
      resumeReview();
      // Another operator may have opened it, just as this one was about to press a key.
      if (wasReviewing) review.seenAt = performance.now() + NOTICED_AFTER_MS;
      return;
    }
    if (!hasChanged(changes, "candidates")) return;
    for (const id of Object.keys(changes.candidates).filter((each) => !known.has(each))) {
      known.add(id);
      review.unopened.add(id);
    }
    if (review.selected) followSelected();
    reorder({ hasMoved: false });
  });
}
