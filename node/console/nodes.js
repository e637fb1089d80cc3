// Lists the nodes, with their health and their repairs.

import { bar, byId, html, show } from "./dom.js";
import { ago, bytes, count, percent } from "./format.js";
import { nameOf, ofNode } from "./palette.js";

/** @import { Cluster, Member } from "./api.js" */

/** @param {Member} member */
function standing({ up, state, problems }) {
  if (!up) return ["bad", "down"];
  if (state !== "normal") return ["busy", state];
  return problems.length > 0 ? ["bad", "faulty"] : ["good", "up"];
}

/**
 * @param {Member} member
 * @param {string} name
 * @param {number | undefined} rate
 */
function rowsOf(member, name, rate) {
  const { id, up, datacenter, rack, owns, repaired_seconds_ago: repaired, problems } = member;
  const [tone, word = ""] = standing(member);
  const figures = [
    member.bytes === null ? "–" : bytes(member.bytes),
    rate === undefined ? "–" : count(rate),
    !up || owns === 0 ? "–" : repaired === null ? "not yet" : ago(repaired),
  ];
  const row = html(
    "tr",
    ofNode(id),
    html("th", { scope: "row", title: id }, name),
    html("td", {}, html("span", { class: `badge ${tone}` }, word)),
    html("td", { class: "quiet" }, `${datacenter} / ${rack}`),
    html("td", {}, html("span", { class: "owns" }, bar(owns), percent(owns))),
    ...figures.map((figure) => html("td", { class: "number" }, figure)),
  );
  return [row, ...problems.map((problem) => html("tr", {}, html("td", { class: "problem", colspan: 7 }, problem)))];
}

/** @param {Cluster} cluster */
function repairState({ nodes, repaired_seconds_ago: repaired }) {
  if (nodes.some(({ up }) => !up)) return "Repair is not known for nodes that are down";
  return repaired === null ? "Some ranges await their first repair" : `Oldest repair of any range: ${ago(repaired)}`;
}

/**
 * @param {Cluster} cluster
 * @param {Map<string, number>} rates Requests a second, by host id.
 */
export function showNodes(cluster, rates) {
  const { nodes } = cluster;
  show(byId("nodes", HTMLElement), ...nodes.flatMap((node) => rowsOf(node, nameOf(node, nodes), rates.get(node.id))));
  show(byId("repair", HTMLElement), repairState(cluster));
}
