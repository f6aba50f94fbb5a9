// The dialog that offers the mission's exports for download.
import { byId, element } from "./dom.js";
import { model } from "./model.js";
import { request } from "./station.js";

const TIMEOUT_MS = 120000;

/** Fetches first, so that a refusal is shown here instead of being saved as the file. */
async function download(button, name) {
  button.disabled = true;
  byId("exports-problem").textContent = "";
  try {
    const plan =
      name === "plan"
        ? { height_m: byId("plan-height").value, spacing_m: byId("plan-spacing").value }
        : {};
    const options = new URLSearchParams({ everything: byId("export-everything").checked, ...plan });
    const reply = await request(`exports/${name}?${options}`, {}, TIMEOUT_MS);
    const file = decodeURIComponent(reply.headers.get("Content-Disposition").split("''")[1]);
    const link = element("a", { href: URL.createObjectURL(await reply.blob()), download: file });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), TIMEOUT_MS);
  } catch (error) {
    byId("exports-problem").textContent = `Nothing was exported: ${error.message}.`;
  }
  button.disabled = false;
}

function exportRow([name, title, purpose]) {
  const button = element(
    "button",
    { ariaLabel: `Download ${title}`, onclick: () => download(button, name) },
    "Download",
  );
  return element(
    "li",
    {},
    element("div", {}, element("strong", {}, title), element("small", {}, purpose)),
    button,
  );
}

/** Whether files have it only on request: see `MissionExport.targets`. */
const isLeftOut = ({ status, place, brief }) => status === "candidate" && (brief || !place);

export function openExports() {
  if (!model.setup) return;
  byId("exports").replaceChildren(...model.setup.exports.map(exportRow));
  const leftOut = [...model.candidates.values()].filter(isLeftOut);
  byId("export-left-out").textContent = `${leftOut.length} not yet reviewed`;
  byId("plan-height").value ||= model.setup.export_options.height_m;
  byId("plan-spacing").value ||= model.setup.export_options.spacing_m;
  byId("exports-problem").textContent = "";
  byId("exports-dialog").showModal();
}

export function startExports() {
  byId("open-exports").onclick = openExports;
}
