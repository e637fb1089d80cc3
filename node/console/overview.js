// Keeps asking the node about the cluster, and hands the answers to the cards.

import { showActivity } from "./activity.js";
import * as api from "./api.js";
import { byId, show } from "./dom.js";
import { plural } from "./format.js";
import { lookAtHotPartitions } from "./hot.js";
import { showNodes } from "./nodes.js";
import { showRing } from "./ring.js";
import { isOpen, showTasks } from "./tasks.js";

/** Milliseconds between two looks. Hot partitions cost more to find, and change more slowly. */
const PAUSE = { cluster: 1000, hot: 4000 };

const health = byId("health", HTMLElement);

/**
 * @param {string} tone
 * @param {string} words
 */
function announce(tone, words) {
  health.className = `badge ${tone}`;
  show(health, words);
}

/**
 * @param {api.Member[]} nodes
 * @param {boolean} isChanging
 */
function judge(nodes, isChanging) {
  const [down, faulty] = [nodes.filter(({ up }) => !up), nodes.filter(({ problems }) => problems.length > 0)];
  const all = plural(nodes.length, "node");
  if (down.length > 0) announce("bad", `${down.length} of ${all} down`);
  else if (faulty.length > 0) announce("bad", `${faulty.length} of ${all} faulty`);
  else if (isChanging) announce("busy", `${all} up, ring changing`);
  else announce("good", `${all} up`);
}

/**
 * @param {number} pause
 * @param {() => Promise<void>} look
 * @param {(words: string) => void} fail
 */
async function repeat(pause, look, fail) {
  for (;;) {
    try {
      if (!document.hidden) await look();
    } catch (error) {
      fail(error instanceof api.Refusal ? error.message : `No answer from ${location.host}`);
    }
    await new Promise((resume) => setTimeout(resume, pause));
  }
}

/** @param {(keyspaces: api.Keyspace[]) => void} showSchema */
export function watchCluster(showSchema) {
  /** @type {api.Ring | undefined} */
  let ring;
  /** @type {number | undefined} */
  let schemaEpoch;

  async function look() {
    const [cluster, tasks, traffic] = await Promise.all([api.cluster(), api.tasks(), api.activity()]);
    // The tokens and the schema change only with the epoch.
    if (ring?.epoch !== cluster.epoch) ring = await api.ring();
    showNodes(cluster, showActivity(traffic));
    const running = tasks.find(({ state }) => state === "running");
    showRing(ring, cluster.nodes, running);
    showTasks(tasks);
    if (schemaEpoch !== cluster.epoch) showSchema(await api.keyspaces());
    schemaEpoch = cluster.epoch;
    judge(cluster.nodes, tasks.some(isOpen));
    show(byId("source", HTMLElement), `as ${location.host} sees it, at epoch ${cluster.epoch}`);
    document.body.classList.remove("stale");
  }

  repeat(PAUSE.cluster, look, (words) => {
    announce("bad", words);
    document.body.classList.add("stale");
    // What answers next may be another cluster, at the same epoch.
    ring = schemaEpoch = undefined;
  });
  repeat(PAUSE.hot, lookAtHotPartitions, (words) => show(byId("hot-note", HTMLElement), words));
}
