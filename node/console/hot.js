// Lists the busiest and the largest partitions, with what to do about each.

import * as api from "./api.js";
import { bar, byId, html, show } from "./dom.js";
import { bytes, count, percent } from "./format.js";

/** @param {api.Partition} partition */
function rowsOf({ keyspace, table, key, shard, share, size, remedy, ...rates }) {
  const figures = [
    count(rates.reads_per_second),
    count(rates.writes_per_second),
    bytes(Math.round(rates.bytes_per_second)),
    size === null ? "–" : bytes(size),
  ];
  const row = html(
    "tr",
    {},
    html("td", {}, `${keyspace}.${table}`),
    html("td", { class: "key", title: key }, key),
    html("td", { class: "key", title: shard }, shard),
    html("td", {}, html("span", { class: "owns" }, bar(share, remedy ? "busy" : "reads"), percent(share))),
    ...figures.map((figure) => html("td", { class: "number" }, figure)),
  );
  return remedy ? [row, html("tr", {}, html("td", { class: "remedy", colspan: 8 }, remedy))] : [row];
}

export async function lookAtHotPartitions() {
  const { partitions, unheard } = await api.hot();
  const note = partitions.length > 0 ? "The busiest of the last seconds, and the largest" : "None stands out";
  show(byId("hot-note", HTMLElement), unheard.length > 0 ? `${note}; not heard: ${unheard.join(", ")}` : note);
  show(byId("hot", HTMLElement), ...partitions.flatMap(rowsOf));
  byId("hot-list", HTMLElement).hidden = partitions.length === 0;
}
