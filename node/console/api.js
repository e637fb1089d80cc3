// Calls the node that served the page. /openapi.json describes these types in full.

/**
 * @typedef {object} Member
 * @property {string} id
 * @property {string} address
 * @property {number} link_port
 * @property {string} datacenter
 * @property {string} rack
 * @property {boolean} up
 * @property {"joining" | "normal" | "leaving"} state
 * @property {number} owns
 * @property {number | null} bytes
 * @property {number | null} repaired_seconds_ago
 * @property {string[]} problems
 */
/** @typedef {{epoch: number, repaired_seconds_ago: number | null, nodes: Member[]}} Cluster */
/** @typedef {{first: string, last: string, from: string, to: string}} Move */
/** @typedef {{epoch: number, tokens: {token: string, id: string}[], moves: Move[]}} Ring */
/**
 * @typedef {object} Task
 * @property {string} description
 * @property {"queued" | "running" | "done" | "cancelled" | "failed"} state
 * @property {string | null} step
 * @property {string | null} error
 * @property {number} copied
 * @property {number} bytes
 */
/** @typedef {{count: number, failed: number, latency: {from_us: number, to_us: number, count: number}[]}} Requests */
/** @typedef {{id: string, seconds: number, reads: Requests, writes: Requests}} Traffic */
/**
 * @typedef {object} Partition
 * @property {string} keyspace
 * @property {string} table
 * @property {string} key
 * @property {string} shard
 * @property {number} reads_per_second
 * @property {number} writes_per_second
 * @property {number} bytes_per_second
 * @property {number} share
 * @property {number | null} size
 * @property {string | null} remedy
 */
/** @typedef {{name: string, type: string, kind: string, order: "asc" | "desc" | null}} Column */
/** @typedef {{name: string, cql_name: string, columns: Column[]}} Table */
/** @typedef {{name: string, tables: Table[]}} Keyspace */
/** @typedef {{query: string, keyspace: string | null, consistency: string}} Query */
/**
 * @typedef {object} Answer
 * @property {{name: string, type: string}[]} columns
 * @property {Record<string, unknown>[]} rows
 * @property {string | null} page_state
 * @property {string[]} warnings
 */

/** A report that takes longer than this, in milliseconds, counts as no answer. */
const PATIENCE = 8000;

/** The node answered, and with an error. */
export class Refusal extends Error {
  /** @param {{code: string, message: string, may_have_applied: boolean}} error */
  constructor({ code, message, may_have_applied }) {
    super(message);
    this.code = code;
    this.mayHaveApplied = may_have_applied;
  }
}

/**
 * @param {string} route
 * @param {RequestInit} options
 */
async function call(route, options) {
  const response = await fetch(`v1/${route}`, { cache: "no-store", ...options });
  const body = await response.json();
  if (!response.ok) throw new Refusal(body.error);
  return body;
}

/** @param {string} route */
const report = (route) => call(route, { signal: AbortSignal.timeout(PATIENCE) });

/** @returns {Promise<Cluster>} */
export const cluster = () => report("cluster");

/** @returns {Promise<Ring>} */
export const ring = () => report("ring");

/** @returns {Promise<Task[]>} */
export const tasks = async () => (await report("tasks")).tasks;

/** @returns {Promise<Traffic[]>} */
export const activity = async () => (await report("activity")).nodes;

/** @returns {Promise<{partitions: Partition[], unheard: string[]}>} */
export const hot = () => report("hot");

/** @returns {Promise<Keyspace[]>} */
export const keyspaces = async () => (await report("tables")).keyspaces;

/**
 * @param {Query & {page_size: number, page_state: string | null}} request
 * @returns {Promise<Answer>}
 */
export const query = (request) => call("query", { method: "POST", body: JSON.stringify(request) });
