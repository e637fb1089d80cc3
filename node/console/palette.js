// Gives each node a name and a colour that are the same all over the page.

/** @import { Member } from "./api.js" */

const HUES = [250, 175, 72, 355, 300, 130, 40, 212];
const GOLDEN_ANGLE = 137.5;

/** @type {Map<string, number>} */
const hues = new Map();

/**
 * The attributes of an element whose `--colour` is this node's.
 * @param {string} id
 * @param {string} [classes]
 */
export function ofNode(id, classes = "") {
  const hue = hues.get(id) ?? HUES[hues.size] ?? (hues.size * GOLDEN_ANGLE) % 360;
  hues.set(id, hue);
  return { class: `of-node ${classes}`, "--hue": hue };
}

/**
 * Its address, with a port only if another node shares that.
 * @param {Member} member
 * @param {Member[]} members
 */
export function nameOf({ id, address, link_port }, members) {
  if (!members.some((other) => other.address === address && other.id !== id)) return address;
  return `${address.includes(":") ? `[${address}]` : address}:${link_port}`;
}
