// The dialog in which missions are named, started and reopened.
import { byId, element } from "./dom.js";
import { say } from "./messages.js";
import { model, on } from "./model.js";
import { command, fetchJson } from "./station.js";
import { ensureUnlocked } from "./token.js";
import { dateAndTime, missionNumber } from "./words.js";

const showProblem = (error) =>
  (byId("missions-problem").textContent = error ? `That failed: ${error.message}.` : "");

function change(event, name, fields) {
  event.preventDefault();
  if (ensureUnlocked()) {
    command(name, fields).then(() => byId("missions-dialog").close(), showProblem);
  }
}

function missionRow(mission) {
  const changed = mission.changed_at
    ? `, last changed ${dateAndTime(new Date(mission.changed_at * 1e3))}`
    : "";
  const text = element(
    "div",
    {},
    element("strong", {}, mission.name || "Unnamed"),
    element("small", {}, missionNumber(mission) + changed),
  );
  if (mission.id === model.general.mission.id) {
    return element("li", {}, text, element("span", { className: "badge ok" }, "Current"));
  }
  const onclick = (event) => change(event, "reopen", { id: mission.id });
  return element(
    "li",
    {},
    text,
    element("button", { onclick }, model.setup.is_live ? "Reopen for all drones" : "Open"),
  );
}

function openMissions() {
  if (!model.general.mission) return;
  byId("rename-text").value = model.general.mission.name;
  byId("start-text").value = "";
  byId("start-form").hidden = !model.setup.is_live;
  byId("missions").replaceChildren();
  showProblem(null);
  byId("missions-dialog").showModal();
  fetchJson("api/missions").then(
    (missions) => byId("missions").replaceChildren(...missions.map(missionRow)),
    showProblem,
  );
}

export function startMissions() {
  let isFirst = true;
  byId("open-missions").onclick = openMissions;
  byId("rename-form").onsubmit = (event) =>
    change(event, "rename", { name: byId("rename-text").value });
  byId("start-form").onsubmit = (event) =>
    change(event, "start-new", { name: byId("start-text").value });
  on("changes", ({ isNewMission }) => {
    const { mission } = model.general;
    if (isNewMission && !isFirst) {
      say(`Now showing ${mission.name || missionNumber(mission)}.`, "warning");
    }
    isFirst = false;
  });
}
