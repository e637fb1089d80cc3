// Draws the ring. From the outside in: the ranges that are moving, in their new owner's colour; every
// range, in its owner's; each node's ranges gathered into its share; and who sends to whom.

import { byId, show, svg } from "./dom.js";
import { percent, plural } from "./format.js";
import { nameOf, ofNode } from "./palette.js";

/** @import { Member, Move, Ring, Task } from "./api.js" */

/** @type {Record<"moving" | "tokens" | "rim" | "share", [inner: number, outer: number]>} */
const BAND = { moving: [188, 198], tokens: [162, 184], rim: [151, 154], share: [113, 151] };
const RADIUS = { label: 132, port: 101, hub: 44 };
/** Between two shares, in turns. */
const GAP = 0.008;
/** A change also trims the nodes that stay. Flows under this part of the largest would only hide the others. */
const LEAST_FLOW = 0.25;

const drawing = byId("ring", SVGSVGElement);

/**
 * How far round a token lies, from 0 to 1.
 * @param {string} token
 */
const turnOf = (token) => Number(token) / 2 ** 64 + 0.5;

/**
 * @param {number} radius
 * @param {number} turn
 */
function at(radius, turn) {
  const angle = 2 * Math.PI * turn;
  return { x: (radius * Math.sin(angle)).toFixed(2), y: (-radius * Math.cos(angle)).toFixed(2) };
}

/**
 * The outline of part of a band. Its edges are in two halves, since one SVG arc cannot be a whole circle.
 * @param {[number, number]} band
 * @param {number} from
 * @param {number} to
 */
function wedge([inner, outer], from, to) {
  const edge = (/** @type {number} */ radius, /** @type {number[]} */ turns, /** @type {number} */ sweep) =>
    turns.map((turn) => Object.values(at(radius, turn)).join(" ")).join(`A${radius} ${radius} 0 0 ${sweep} `);
  const turns = [from, (from + to) / 2, to];
  return `M${edge(outer, turns, 1)}L${edge(inner, turns.toReversed(), 0)}z`;
}

/**
 * From one port to another, the short way round the hub. The farther it goes, the deeper it dips.
 * @param {number} from
 * @param {number} to
 */
function swirl(from, to) {
  const [way, steps] = [to - from - Math.round(to - from), 24];
  const dip = (RADIUS.port - RADIUS.hub - 4) * Math.sqrt(2 * Math.abs(way));
  const points = Array.from({ length: steps + 1 }, (_, step) => {
    const { x, y } = at(RADIUS.port - dip * Math.sin((Math.PI * step) / steps), from + (way * step) / steps);
    return `${x} ${y}`;
  });
  return `M${points.join("L")}`;
}

/**
 * Each member's ranges, and the stretch that they would fill side by side.
 * @param {Ring} ring
 * @param {Member[]} members
 */
function sharesOf({ tokens }, members) {
  const ranges = tokens.map(({ token, id }, index) => {
    const before = turnOf(tokens.at(index - 1)?.token ?? token);
    return { id, from: index === 0 ? before - 1 : before, to: turnOf(token) };
  });
  const byOwner = Map.groupBy(ranges, ({ id }) => id);
  const gap = members.length > 1 ? Math.min(GAP, 0.1 / members.length) : 0;
  let end = -gap / 2;
  return members.map((member) => {
    const own = byOwner.get(member.id) ?? [];
    const share = own.reduce((sum, { from, to }) => sum + to - from, 0);
    const from = end + gap;
    end = from + share * (1 - gap * members.length);
    const label = `${nameOf(member, members)} owns ${percent(share)}`;
    return { member, own, share, label, from, to: end, middle: (from + end) / 2 };
  });
}

/** @param {ReturnType<typeof sharesOf>[number]} share */
function drawShare({ member, own, share, label, from, to, middle }) {
  return svg(
    "g",
    ofNode(member.id, member.up ? "" : "down"),
    svg("title", {}, `${label}, in ${plural(own.length, "range")}`),
    svg("path", { class: "tokens", d: own.map((range) => wedge(BAND.tokens, range.from, range.to)).join("") }),
    svg("path", { class: "share", d: wedge(BAND.share, from, to) }),
    svg("path", { class: "rim", d: wedge(BAND.rim, from, to) }),
    svg("text", { class: "share-label", ...at(RADIUS.label, middle) }, share < 0.045 ? "" : percent(share)),
  );
}

/**
 * @param {Ring} ring
 * @param {Map<string, number>} middles Where each node's share is.
 */
function drawMoves({ moves }, middles) {
  const sizeOf = (/** @type {Move[]} */ ranges) =>
    ranges.reduce((sum, { first, last }) => sum + turnOf(last) - turnOf(first), 0);
  const flows = [...Map.groupBy(moves, ({ from, to }) => `${from} ${to}`).values()];
  const least = LEAST_FLOW * Math.max(...flows.map(sizeOf));
  return flows.flatMap((ranges) => {
    if (!ranges[0]) return [];
    const { from, to } = ranges[0];
    const [source, target] = [middles.get(from) ?? 0, middles.get(to) ?? 0];
    const [start, end] = [at(RADIUS.port, source), at(RADIUS.port, target)];
    const d = ranges.map(({ first, last }) => wedge(BAND.moving, turnOf(first), turnOf(last))).join("");
    const flow = [
      svg("path", { ...ofNode(from, "flow"), d: swirl(source, target) }),
      svg("circle", { ...ofNode(from, "port"), cx: start.x, cy: start.y, r: 5 }),
      svg("circle", { ...ofNode(to, "port"), cx: end.x, cy: end.y, r: 9 }),
    ];
    return [svg("path", { ...ofNode(to, "moving"), d }), ...(sizeOf(ranges) >= least ? flow : [])];
  });
}

/**
 * @param {Ring} ring
 * @param {Member[]} members
 * @param {Task | undefined} running
 */
export function showRing(ring, members, running) {
  const shares = sharesOf(ring, members);
  const [figure, caption] = running
    ? [percent(running.copied), "copied"]
    : [String(members.length), members.length === 1 ? "node" : "nodes"];
  show(
    drawing,
    svg("g", {}, ...shares.map(drawShare)),
    svg("g", {}, ...drawMoves(ring, new Map(shares.map(({ member, middle }) => [member.id, middle])))),
    svg("text", { class: "figure", y: -8 }, figure),
    svg("text", { class: "caption", y: 19 }, caption),
  );
  const moving = ring.moves.length > 0 ? `, ${plural(ring.moves.length, "range")} moving` : "";
  show(byId("ring-note", HTMLElement), plural(ring.tokens.length, "token") + moving);
  drawing.setAttribute("aria-label", `The ring: ${shares.map(({ label }) => label).join(", ")}${moving}`);
}
