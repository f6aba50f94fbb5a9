// Lists the drones, each with its health in plain words. Those in trouble come first.
import { byId, element, setChildren } from "./dom.js";
import { showPlace } from "./map.js";
import { ageOf, model, on } from "./model.js";
import { duration } from "./words.js";

const LEVELS = ["fault", "warning", "ok"];

function card(drone) {
  const silence = drone.is_silent ? ` for ${duration(ageOf(drone.heard_at))}` : "";
  const lines = model.lostSince
    ? ["Unknown without the station"]
    : [drone.summary + silence, ...drone.details];
  const showOnMap = () => showPlace(model.drones.get(drone.name)?.place);
  const properties = {
    className: `drone ${model.lostSince ? "unknown" : drone.level}`,
    title: drone.model,
    onclick: showOnMap,
  };
  return element(
    "button",
    properties,
    element("strong", {}, drone.name),
    element("span", {}, lines[0]),
    ...lines.slice(1).map((line) => element("small", {}, line)),
  );
}

function showDrones() {
  const drones = [...model.drones.values()];
  drones.sort(
    (a, b) =>
      LEVELS.indexOf(a.level) - LEVELS.indexOf(b.level) ||
      a.name.localeCompare(b.name, "en", { numeric: true }),
  );
  byId("drones").hidden = !model.setup?.is_live;
  setChildren(
    byId("drones"),
    drones.length ? drones.map(card) : [element("p", {}, "No drone has been heard yet.")],
  );
}

export function startDrones() {
  on("changes", showDrones);
  on("connection", showDrones);
}
