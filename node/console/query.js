// The query box, with its pages and its errors.

import * as api from "./api.js";
import { byId, html, show } from "./dom.js";
import { micros } from "./format.js";

/** @typedef {{state: string | null, rowsBefore: number}} Page */

const PAGE_ROWS = 50;
const NUMBERS = /^(tinyint|smallint|int|bigint|varint|counter|decimal|float|double)$/;

const statement = byId("statement", HTMLTextAreaElement);
const keyspace = byId("keyspace", HTMLSelectElement);
const consistency = byId("consistency", HTMLSelectElement);
const outcome = byId("outcome", HTMLElement);
const problem = byId("problem", HTMLElement);
const result = byId("result", HTMLElement);
const runButton = byId("run", HTMLButtonElement);
const previous = byId("previous", HTMLButtonElement);
const next = byId("next", HTMLButtonElement);

/**
 * What is on show: paging goes on with this, whatever has been typed since.
 * @type {{query: api.Query, pages: Page[], following: Page | null} | undefined}
 */
let shown;
let isBusy = false;

/**
 * @param {unknown} value
 * @param {string} classes
 */
function cell(value, classes) {
  if (value === null) return html("td", { class: `${classes} null` }, "null");
  return html("td", { class: classes }, typeof value === "string" ? value : JSON.stringify(value));
}

/** @param {api.Answer} answer */
function tableOf({ columns, rows }) {
  const align = (/** @type {string} */ type) => (NUMBERS.test(type) ? "number" : "");
  const names = columns.map(({ name, type }) =>
    html("th", { scope: "col", class: align(type) }, html("bdi", {}, name), " ", html("span", { class: "type" }, type)),
  );
  const lines = rows.map((row) => html("tr", {}, ...columns.map(({ name, type }) => cell(row[name], align(type)))));
  return html("table", {}, html("thead", {}, html("tr", {}, ...names)), html("tbody", {}, ...lines));
}

/**
 * The line that a syntax error names, with the word at its column marked.
 * @param {string} message
 * @param {string} text
 */
function spotOf(message, text) {
  const [, line, column] = message.match(/^line (\d+), column (\d+)/)?.map(Number) ?? [];
  if (!line || !column) return [];
  const letters = [...(text.split("\n")[line - 1] ?? "")];
  const [, word, rest] = /^(\S*)(.*)/s.exec(letters.slice(column - 1).join("")) ?? [];
  return [html("pre", {}, letters.slice(0, column - 1).join(""), html("mark", {}, word || " … "), rest ?? "")];
}

/**
 * @param {unknown} error
 * @param {string} text
 */
function explain(error, text) {
  if (!(error instanceof api.Refusal)) return ["The node did not answer. If this was a write, it may have applied."];
  const title = html("strong", {}, error.mayHaveApplied ? "May have applied: " : "Failed: ");
  return [title, error.message, ...(error.code === "syntax" ? spotOf(error.message, text) : [])];
}

/** Buttons are never `disabled`, which would drop the keyboard's focus. */
function updateButtons() {
  const [hasPrevious, hasNext] = [(shown?.pages.length ?? 0) > 1, Boolean(shown?.following)];
  previous.hidden = next.hidden = !hasPrevious && !hasNext;
  runButton.ariaDisabled = String(isBusy);
  previous.ariaDisabled = String(isBusy || !hasPrevious);
  next.ariaDisabled = String(isBusy || !hasNext);
}

/**
 * Shows the last of `pages`.
 * @param {api.Query} query
 * @param {Page[]} pages
 */
async function turnTo(query, pages) {
  const page = pages.at(-1);
  if (isBusy || !page) return;
  isBusy = true;
  updateButtons();
  show(outcome, "Running…");
  const began = performance.now();
  try {
    const answer = await api.query({ ...query, page_size: PAGE_ROWS, page_state: page.state });
    const [took, last] = [micros(1000 * (performance.now() - began)), page.rowsBefore + answer.rows.length];
    shown = { query, pages, following: answer.page_state ? { state: answer.page_state, rowsBefore: last } : null };
    const rows = answer.rows.length > 0 ? `Rows ${page.rowsBefore + 1}–${last}` : `No ${last ? "more " : ""}rows`;
    show(outcome, `${answer.columns.length > 0 ? rows : "Done"} in ${took}`);
    show(problem, ...answer.warnings.map((warning) => html("div", { class: "busy" }, warning)));
    show(result, ...(answer.columns.length > 0 ? [tableOf(answer)] : []));
    result.scrollTop = 0;
  } catch (error) {
    show(outcome);
    show(problem, html("div", { class: "bad" }, ...explain(error, query.query)));
    // A page that failed can be asked for again.
    if (shown?.query !== query) {
      shown = undefined;
      show(result);
    }
  }
  isBusy = false;
  updateButtons();
}

/** @param {string} [text] Goes into the box first. */
export function run(text = statement.value) {
  if (isBusy) return;
  statement.value = text;
  const query = text.trim() ? text : statement.placeholder;
  turnTo({ query, keyspace: keyspace.value || null, consistency: consistency.value }, [{ state: null, rowsBefore: 0 }]);
}

/** @param {api.Keyspace[]} keyspaces */
export function offerKeyspaces(keyspaces) {
  const chosen = keyspace.value;
  const options = keyspaces.map(({ name }) => html("option", { value: name }, name));
  show(keyspace, html("option", { value: "" }, "(none)"), ...options);
  keyspace.value = keyspaces.some(({ name }) => name === chosen) ? chosen : "";
}

runButton.addEventListener("click", () => run());
previous.addEventListener("click", () => shown && turnTo(shown.query, shown.pages.slice(0, -1)));
next.addEventListener("click", () => shown?.following && turnTo(shown.query, [...shown.pages, shown.following]));
statement.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  statement.focus();
});
