// The keys, and the help that lists them.
import { goToArrival, toggleSound } from "./alerts.js";
import {
  beginDrawing,
  endDrawing,
  finishDrawing,
  isDrawing,
  removeCorner,
} from "./area_drawing.js";
import { decide, lookAgain, undo, writeNote } from "./decisions.js";
import { copyCoordinates, nextCoordinateFormat } from "./details.js";
import { byId, element } from "./dom.js";
import { openExports } from "./exports.js";
import { showAll, showPlace, zoomBy } from "./map.js";
import { closeMessages } from "./messages.js";
import { model } from "./model.js";
import { stepPicture, toggleBox, toggleCloseUp, toggleEnlarged } from "./picture.js";
import { VIEWS } from "./queue.js";
import { review, showView, step } from "./selection.js";

const openHelp = () => byId("help-dialog").showModal();
const viewKeys = Object.fromEntries(
  Object.keys(VIEWS).map((status, n) => [n + 1, () => showView(status)]),
);

// Each line: the keys as the help shows them, what they do, and the action for each key.
const KEYS = [
  ["C", "Confirm", { c: () => decide("confirmed") }],
  ["U", "Unsure", { u: () => decide("unsure") }],
  ["D", "Dismiss", { d: () => decide("dismissed") }],
  ["L", "Ask a drone to look again", { l: lookAgain }],
  ["N", "Write a note", { n: writeNote }],
  ["Z", "Undo your last change", { z: undo }],
  [
    "↓ ↑",
    "Next or previous candidate",
    { arrowdown: () => step(1), arrowup: () => step(-1), j: () => step(1), k: () => step(-1) },
  ],
  [
    "Home End",
    "Best or last candidate",
    { home: () => step(-Infinity), end: () => step(Infinity) },
  ],
  [
    "→ ←",
    "Its other pictures",
    { arrowright: () => stepPicture(1), arrowleft: () => stepPicture(-1) },
  ],
  ["B", "Hide or show the box", { b: toggleBox }],
  ["V", "Enlarge the picture", { v: toggleEnlarged }],
  ["W", "Swap close-up and surroundings", { w: toggleCloseUp }],
  ["G", "Go to a strong new candidate", { g: goToArrival }],
  ["1 2 3 4", "Choose the list", viewKeys],
  ["Y", "Copy the coordinates", { y: copyCoordinates }],
  ["F", "Next coordinate format", { f: nextCoordinateFormat }],
  ["M", "Zoom the map to the candidate", { m: () => showPlace(review.selected?.place) }],
  [
    "+ - 0",
    "Zoom in, out, or to everything",
    { "+": () => zoomBy(1), "=": () => zoomBy(1), "-": () => zoomBy(-1), 0: showAll },
  ],
  ["A", "Draw the area; Enter ends it", { a: beginDrawing }],
  ["E", "Export", { e: openExports }],
  ["S", "Sound on or off", { s: toggleSound }],
  ["Esc", "Close messages", { escape: closeMessages }],
  ["?", "This help", { "?": openHelp }],
];
const ACTIONS = new Map(KEYS.flatMap(([, , actions]) => Object.entries(actions)));
const WHILE_DRAWING = new Map(
  Object.entries({
    enter: finishDrawing,
    backspace: removeCorner,
    z: removeCorner,
    escape: endDrawing,
  }),
);
const MAY_REPEAT = /^(arrow.*|j|k)$/; // a held key must never decide a run of candidates

function onKey(event) {
  // A Cyrillic or Greek layout has no C or D, so there a letter goes by its key's position.
  const key = (
    /^[^ -~]$/.test(event.key) ? event.code.replace("Key", "") : event.key
  ).toLowerCase();
  const isBrowserShortcut = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (
    isBrowserShortcut ||
    !model.general.mission ||
    document.querySelector("dialog[open]") ||
    event.target.matches("select")
  ) {
    return;
  }
  const action = (isDrawing() && WHILE_DRAWING.get(key)) || ACTIONS.get(key);
  if (action || event.repeat) event.preventDefault();
  if (action && (!event.repeat || MAY_REPEAT.test(key))) action();
}

export function startKeyboard() {
  addEventListener("keydown", onKey);
  // A clicked button would keep the focus, and a stray Enter or space would then decide again.
  byId("actions").addEventListener(
    "click",
    (event) => event.detail && event.target.closest("button")?.blur(),
  );
  byId("open-help").onclick = openHelp;
  for (const [keys, what] of KEYS) {
    byId("keys").append(
      element("dt", {}, ...keys.split(" ").map((key) => element("kbd", {}, key))),
      element("dd", {}, what),
    );
  }
  for (const button of document.querySelectorAll("[data-close]")) {
    button.onclick = () => button.closest("dialog").close();
  }
}
