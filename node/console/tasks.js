// Lists the changes of the ring that are open, or else the last one.

import { bar, byId, html, show } from "./dom.js";
import { bytes } from "./format.js";

/** @import { Task } from "./api.js" */

const TONES = { queued: "", running: "busy", done: "good", cancelled: "", failed: "bad" };

/** @param {Task} task */
export const isOpen = ({ state }) => state === "queued" || state === "running";

/** @param {Task} task */
function describe({ description, state, step, error, copied, bytes: moved }) {
  return html(
    "li",
    {},
    html("span", {}, `${description} `, html("span", { class: "quiet" }, moved > 0 ? bytes(moved) : "")),
    html("span", { class: `badge ${TONES[state]}` }, step ?? state),
    ...(state === "running" ? [bar(copied, "busy")] : []),
    ...(error ? [html("span", { class: "quiet" }, error)] : []),
  );
}

/** @param {Task[]} tasks */
export function showTasks(tasks) {
  const open = tasks.filter(isOpen);
  show(byId("tasks", HTMLElement), ...(open.length > 0 ? open : tasks.slice(-1)).map(describe));
}
