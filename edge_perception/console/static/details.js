// Shows what is known of the selected candidate, with its coordinates ready to copy.
import { byId, element, setChildren, setText } from "./dom.js";
import { map } from "./map.js";
import { say } from "./messages.js";
import { ageOf, dateOf, isInView, model, on } from "./model.js";
import { review, statusOf, wasDecidedElsewhere } from "./selection.js";
import { STATUS_NAMES, counted, dateAndTime, duration, metres, percent, rankOf } from "./words.js";

const SAME_PLACE_M = 5; // a cell of the coverage

export function copyCoordinates() {
  if (!review.selected?.place) return;
  // The newer clipboard interface exists only with HTTPS, which a station in the field seldom has.
  getSelection().selectAllChildren(byId("coordinates"));
  if (document.execCommand("copy")) say(`Copied ${byId("coordinates").textContent}`);
}

export function nextCoordinateFormat() {
  const choice = byId("coordinate-format");
  choice.selectedIndex = (choice.selectedIndex + 1) % choice.length;
  choice.onchange();
}

const isCloserLookAsked = ({ place }) =>
  place && model.general.closer_looks.some((asked) => map.distance(asked, place) < SAME_PLACE_M);

function flagsOf(candidate) {
  const status = statusOf(candidate);
  const isReturn = candidate.near_dismissed === candidate.id;
  const elsewhere =
    status === "candidate"
      ? "It is a candidate again."
      : `Another operator has marked it as ${status}.`;
  return [
    review.isGone && ["warning", "It is no longer on the map."],
    wasDecidedElsewhere() && ["warning", elsewhere],
    candidate.note && ["note", candidate.note],
    candidate.near_dismissed && [
      "",
      isReturn
        ? "There is new evidence since it was dismissed."
        : `Near ${candidate.near_dismissed}, which was dismissed.`,
    ],
    isCloserLookAsked(candidate) && ["", "A closer look has been asked for."],
  ].filter(Boolean);
}

function factsOf(candidate) {
  const age = isInView(candidate) ? "In view now" : `${duration(ageOf(candidate.seen_at))} ago`;
  const isDecided = candidate.status !== "candidate" && candidate.decided_at > 0;
  const opinion =
    candidate.opinion === null ? "" : `, second opinion ${percent(candidate.opinion)}`;
  return {
    Evidence: `${counted(candidate.looks, candidate.brief ? "glimpse" : "sighting")}: ${candidate.label} ${percent(candidate.score)}${opinion}`,
    "Last seen": model.setup.is_live ? age : dateAndTime(dateOf(candidate.seen_at)),
    "Seen by": candidate.seen_by.join(", "),
    ...(isDecided && {
      [STATUS_NAMES[candidate.status]]: dateAndTime(new Date(candidate.decided_at * 1e3)),
    }),
  };
}

function showPlace({ place, coordinates, uncertainty_m: uncertainty, elevation }) {
  const choice = byId("coordinate-format");
  if (place && !choice.length) {
    choice.append(
      ...Object.keys(coordinates).map(
        (name) => new Option(name, name, false, name === localStorage.coordinateFormat),
      ),
    );
  }
  choice.hidden = byId("copy").hidden = !place;
  setText(
    byId("coordinates"),
    place ? (coordinates[choice.value] ?? "None in this format here") : "Seen without a position",
  );
  setText(
    byId("uncertainty"),
    place
      ? `±${metres(uncertainty)}${elevation === null ? "" : `, at ${Math.round(elevation)} m`}`
      : "",
  );
}

function emptyText() {
  if (model.candidates.size) {
    return review.view === "candidate" ? "Every candidate has been reviewed." : "";
  }
  return model.setup.is_live
    ? "When a drone sees something, its picture appears here."
    : "This mission has no candidates.";
}

function showDetails() {
  const candidate = review.selected;
  byId("candidate").hidden = !candidate;
  byId("review-empty").hidden = Boolean(candidate);
  if (!candidate) return setText(byId("review-empty"), emptyText());
  byId("candidate-status").className = `badge ${statusOf(candidate)}`;
  setText(byId("candidate-status"), STATUS_NAMES[statusOf(candidate)]);
  setText(byId("candidate-id"), candidate.id);
  setText(byId("candidate-rank"), `Rank ${rankOf(candidate)}`);
  setChildren(
    byId("flags"),
    flagsOf(candidate).map(([className, text]) => element("li", { className }, text)),
  );
  setChildren(
    byId("facts"),
    Object.entries(factsOf(candidate)).flatMap(([name, text]) => [
      element("dt", {}, name),
      element("dd", {}, text),
    ]),
  );
  showPlace(candidate);
}

export function startDetails() {
  byId("copy").onclick = copyCoordinates;
  byId("coordinate-format").onchange = () => {
    localStorage.coordinateFormat = byId("coordinate-format").value;
    byId("coordinate-format").blur(); // else it would take the keys for review
    showDetails();
  };
  on("selection", showDetails);
  on("changes", showDetails);
  on("connection", () => review.selected && showDetails());
}
