// Takes the token from the address or from the operator, and keeps it in this browser.
import { byId } from "./dom.js";
import { model, on } from "./model.js";
import { loadSetup } from "./station.js";

/** Whether this page may change things. If it may not, this asks for the token. */
export function ensureUnlocked() {
  if (!model.setup?.may_change) byId("token-dialog").showModal();
  return Boolean(model.setup?.may_change);
}

/** Takes it out of the address too, where a screenshot or a shared link would give it away. */
function takeFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  localStorage.token = token;
  history.replaceState(null, "", location.pathname);
}

async function submit(event) {
  event.preventDefault();
  localStorage.token = byId("token-text").value.trim().split("#token=").at(-1);
  try {
    await loadSetup();
    if (!model.setup.may_change) throw new Error("that is not its token");
    byId("token-dialog").close();
    byId("token-form").reset();
    byId("token-problem").textContent = "";
  } catch (error) {
    byId("token-problem").textContent = `Still locked: ${error.message}.`;
  }
}

export function startToken() {
  takeFromAddress();
  addEventListener("hashchange", () => {
    takeFromAddress();
    loadSetup();
  });
  byId("unlock").onclick = ensureUnlocked;
  byId("token-form").onsubmit = submit;
  on("connection", () => (byId("unlock").hidden = model.setup?.may_change ?? true));
}
