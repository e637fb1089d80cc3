// Builds elements. A string is always a text node, so nothing that is stored can become markup.

/** @typedef {Record<string, string | number>} Attributes A name that begins with -- is a CSS variable. */
/** @typedef {Node | string} Child */

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, String(value));
  }
  element.append(...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {string} id
 * @param {new () => E} kind
 */
export function byId(id, kind) {
  const element = document.getElementById(id);
  if (element instanceof kind) return element;
  throw new TypeError(`the page has no ${kind.name} #${id}`);
}

/**
 * Replaces only the children that differ, so that the others keep their animation and selected text.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function show(parent, ...children) {
  children.forEach((child, index) => {
    const [old, node] = [parent.childNodes[index], typeof child === "string" ? new Text(child) : child];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

/**
 * @param {number} fraction
 * @param {string} [tone] A class that gives a colour. Without one it has its parent's.
 */
export function bar(fraction, tone = "") {
  return html("span", { class: `bar ${tone}`, "--filled": `${(100 * fraction).toFixed(1)}%` });
}
