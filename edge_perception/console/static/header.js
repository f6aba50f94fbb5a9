// Shows the mission, the search's progress, the station's notices, and whether it can be reached.
import { byId, element, setChildren, setText } from "./dom.js";
import { model, on } from "./model.js";
import { review } from "./selection.js";
import { clockTime, counted, duration, hectares, missionNumber, percent } from "./words.js";

let hiddenNotices = [];

/** Hiding them hides no later one. */
function showNotices() {
  const { notices } = model.general;
  const hasNews = notices.some((text) => !hiddenNotices.includes(text));
  setChildren(
    byId("notice-list"),
    notices.map((text) => element("li", {}, text)),
  );
  setText(byId("show-notices"), counted(notices.length, "warning"));
  byId("notices").hidden = !hasNews;
  byId("show-notices").hidden = hasNews || !notices.length;
}

function hideNotices(notices) {
  hiddenNotices = notices;
  showNotices();
}

function showMission() {
  const { mission, progress } = model.general;
  setText(byId("mission-number"), missionNumber(mission));
  setText(byId("mission-name"), mission.name || "Unnamed");
  byId("progress-bar").hidden = !progress.area_m2;
  if (progress.area_m2) {
    byId("progress-bar").value = progress.searched;
    // Rounded down, so that 100% means all of it.
    setText(
      byId("progress-text"),
      `${Math.floor(progress.searched * 100)}% of ${hectares(progress.area_m2)} searched`,
    );
    setText(byId("progress-detail"), `${percent(progress.chance)} mean chance of detection`);
  } else {
    setText(
      byId("progress-text"),
      progress.seen_m2 ? `${hectares(progress.seen_m2)} searched` : "No ground searched",
    );
    setText(
      byId("progress-detail"),
      `No search area: draw one to ${model.setup.is_live ? "start the search" : "see its gaps"}`,
    );
  }
}

function showConnection() {
  const since = model.lostSince;
  const isLive = model.setup?.is_live ?? true;
  const lost = isLive ? "Station lost" : "Console stopped";
  document.body.classList.toggle("is-lost", Boolean(since));
  byId("lost").hidden = !since;
  byId("link").className = `badge ${since ? "fault" : isLive ? "ok" : ""}`;
  setText(byId("link"), since ? lost : !model.setup ? "" : isLive ? "Live" : "Stored mission");
  const waiting = review.counts.candidate ? `(${review.counts.candidate}) ` : "";
  document.title = since
    ? lost.toUpperCase()
    : `${waiting}${model.general.mission?.name || "Search console"}`;
  if (!since) return;
  const fix = isLive
    ? "Check the station and this device's network."
    : "Start edge-perception console again.";
  setText(byId("lost-title"), `${lost} ${duration((Date.now() - since) / 1e3)} ago`);
  setText(
    byId("lost-detail"),
    `Everything here is as it was at ${clockTime(since)}, and nothing can be changed. ${fix} This page keeps trying.`,
  );
}

export function startHeader() {
  byId("hide-notices").onclick = () => hideNotices(model.general.notices);
  byId("show-notices").onclick = () => hideNotices([]);
  on("changes", showNotices);
  on("changes", showMission);
  on("connection", showConnection);
  on("selection", showConnection);
  setInterval(showConnection, 1000);
}
