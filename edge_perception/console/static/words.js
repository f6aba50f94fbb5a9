// Puts numbers and statuses into an operator's words.

export const STATUS_NAMES = {
  candidate: "Candidate",
  unsure: "Unsure",
  confirmed: "Confirmed",
  dismissed: "Dismissed",
};

export const percent = (share) => `${Math.round(share * 100)}%`;
export const rankOf = (candidate) => Math.round(candidate.rank * 100);
export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const hectares = (squareMetres) =>
  `${(squareMetres / 1e4).toFixed(squareMetres < 1e4 ? 2 : 1)} ha`;
export const metres = (length) => `${length.toFixed(length < 10 ? 1 : 0)} m`;
export const missionNumber = (mission) => `Mission ${Number(mission.id.slice(0, 4))}`;

export function duration(seconds) {
  const minutes = seconds / 60;
  const hours = minutes / 60;
  if (seconds < 90) return `${Math.max(0, Math.round(seconds))} s`;
  if (minutes < 90) return `${Math.round(minutes)} min`;
  return hours < 48 ? `${Math.round(hours)} h` : `${Math.round(hours / 24)} days`;
}

export const clockTime = (date) => date.toLocaleTimeString("en-GB");
export const dateAndTime = (date) =>
  date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
