// The tree of keyspaces, tables and columns.

import { byId, html } from "./dom.js";
import { run } from "./query.js";

/** @import { Column, Keyspace, Table } from "./api.js" */

const tree = byId("schema", HTMLElement);
const filter = byId("filter", HTMLInputElement);

/** @type {Keyspace[] | undefined} */
let known;
/**
 * Whether each branch that the user has touched is open, so that it stays so when the tree is rebuilt.
 * @type {Map<string, boolean>}
 */
const opened = new Map();

/**
 * @param {"keyspace" | "table"} kind
 * @param {string} path
 * @param {string} name
 * @param {() => Node[]} contents Called only once it opens: a schema may have very many columns.
 */
function branch(kind, path, name, contents) {
  const details = html("details", { class: kind }, html("summary", { id: `schema/${path}` }, name));
  const fill = () => details.open && details.childElementCount === 1 && details.append(...contents());
  details.open = opened.get(path) ?? kind === "keyspace";
  fill();
  details.addEventListener("toggle", () => {
    opened.set(path, details.open);
    fill();
  });
  return details;
}

/** @param {Column} column */
function describeColumn({ name, type, kind, order }) {
  const role = kind === "regular" ? "" : `${kind}${order === "desc" ? ", descending" : ""}`;
  const notes = [html("span", { class: "type" }, type), html("span", { class: "kind" }, role)];
  return html("li", {}, html("bdi", {}, name), ...notes);
}

/** @param {Table} table */
function describeTable({ name, cql_name, columns }) {
  const action = (/** @type {string} */ label, /** @type {string} */ start) => {
    const button = html("button", { type: "button", id: `schema/${cql_name}/${label}` }, label);
    button.addEventListener("click", () => run(`${start} ${cql_name}`));
    return button;
  };
  return branch("table", cql_name, name, () => {
    const actions = html("li", {}, action("Rows", "SELECT * FROM"), action("Definition", "DESCRIBE TABLE"));
    return [html("ul", { class: "columns" }, ...columns.map(describeColumn), actions)];
  });
}

function draw() {
  const wanted = filter.value.trim().toLowerCase();
  const note = (/** @type {string} */ words) => [html("p", { class: "quiet" }, words)];
  const branches = (known ?? []).flatMap(({ name, tables }) => {
    const found = tables.filter((table) => `${name}.${table.name}`.toLowerCase().includes(wanted));
    if (wanted && found.length === 0) return [];
    return [branch("keyspace", name, name, () => (found.length > 0 ? found.map(describeTable) : note("No tables")))];
  });
  const focused = tree.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const nothing = note(wanted ? "No table has such a name." : "There is no keyspace yet. Try CREATE KEYSPACE shop");
  tree.replaceChildren(...(branches.length > 0 ? branches : nothing));
  if (focused) document.getElementById(focused)?.focus();
}

filter.addEventListener("input", draw);

/** @param {Keyspace[]} keyspaces */
export function showSchema(keyspaces) {
  if (JSON.stringify(keyspaces) === JSON.stringify(known)) return;
  known = keyspaces;
  draw();
}
