// Turns the nodes' ever-growing counts into rates and percentiles, and charts those.

import { Chart } from "./chart.js";
import { byId } from "./dom.js";
import { count, micros } from "./format.js";

/** @import { Requests, Traffic } from "./api.js" */
/** @typedef {{now: Requests, before: Requests, seconds: number}} Interval */

const throughput = new Chart(
  byId("throughput", HTMLElement),
  [
    { label: "Reads", classes: "reads", isFilled: true },
    { label: "Writes", classes: "writes", isFilled: true },
    { label: "Failed", classes: "bad" },
  ],
  count,
);

const latency = new Chart(
  byId("latency", HTMLElement),
  [
    { label: "Read p50", classes: "reads" },
    { label: "Read p99", classes: "reads tail" },
    { label: "Write p50", classes: "writes" },
    { label: "Write p99", classes: "writes tail" },
  ],
  micros,
);

/** @type {Map<string, Traffic>} */
let earlier = new Map();

/**
 * @param {Interval[]} intervals
 * @param {"count" | "failed"} what
 */
const rate = (intervals, what) =>
  intervals.reduce((sum, { now, before, seconds }) => sum + (now[what] - before[what]) / seconds, 0);

/**
 * The median and the 99th percentile, each as the middle of its bucket. `null` without requests.
 * @param {Interval[]} intervals
 */
function percentiles(intervals) {
  /** @type {Map<number, number>} */
  const counts = new Map();
  const add = (/** @type {Requests} */ { latency }, /** @type {number} */ sign) => {
    for (const { from_us, to_us, count } of latency) {
      const middle = (from_us + to_us) / 2;
      counts.set(middle, (counts.get(middle) ?? 0) + sign * count);
    }
  };
  for (const { now, before } of intervals) {
    add(now, 1);
    add(before, -1);
  }
  const buckets = [...counts].filter(([, count]) => count > 0).sort(([a], [b]) => a - b);
  const total = buckets.reduce((sum, [, count]) => sum + count, 0);
  return [0.5, 0.99].map((rank) => {
    let seen = 0;
    for (const [middle, count] of buckets) {
      seen += count;
      if (seen >= rank * total) return middle;
    }
    return null;
  });
}

/**
 * @param {Traffic[]} nodes
 * @returns {Map<string, number>} Each node's requests a second.
 */
export function showActivity(nodes) {
  const changes = nodes.flatMap((now) => {
    const before = earlier.get(now.id);
    // A node that has restarted counts from zero again.
    if (!before || now.seconds <= before.seconds) return [];
    if (now.reads.count < before.reads.count || now.writes.count < before.writes.count) return [];
    const of = (/** @type {"reads" | "writes"} */ kind) => ({
      now: now[kind],
      before: before[kind],
      seconds: now.seconds - before.seconds,
    });
    return [{ id: now.id, reads: of("reads"), writes: of("writes") }];
  });
  earlier = new Map(nodes.map((node) => [node.id, node]));
  if (changes.length > 0) {
    const [time, reads, writes] = [Date.now() / 1000, changes.map((it) => it.reads), changes.map((it) => it.writes)];
    const failed = rate([...reads, ...writes], "failed");
    throughput.add({ time, values: [rate(reads, "count"), rate(writes, "count"), failed] });
    latency.add({ time, values: [...percentiles(reads), ...percentiles(writes)] });
  }
  return new Map(changes.map(({ id, reads, writes }) => [id, rate([reads, writes], "count")]));
}
