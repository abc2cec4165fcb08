// Building and updating elements. A string always becomes a text node, never markup.

/** @typedef {Node | string | null | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Name
 * @param {Name} name
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(name, attributes = {}, ...children) {
  return filled(document.createElement(name), attributes, children);
}

/** @type {(name: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export function svg(name, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {HTMLElement} E
 * @param {string} id
 * @param {new () => E} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no ${type.name} #${id}`);
}

/**
 * Makes `parent` show `children`, keeping the nodes that it has, and with them the focus and the
 * selection. A child with `data-key` only ever takes over the node with the same key. Listeners are
 * not carried over, so listen on `parent`.
 *
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const wanted = [...h("div", {}, ...children).childNodes];
  const keys = new Set(wanted.map(key));
  for (const old of [...parent.childNodes]) if (!keys.has(key(old))) old.remove();
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index] ?? null;
    if (old?.nodeName !== child.nodeName || key(old) !== key(child)) {
      parent.insertBefore(child, old);
    } else if (old instanceof Element && child instanceof Element) {
      copyAttributes(child, old);
      update(old, ...child.childNodes);
    } else if (old.nodeValue !== child.nodeValue) {
      old.nodeValue = child.nodeValue;
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/** @param {Node} node */
const key = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/** @type {(from: Element, to: Element) => void} */
function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) !== value) to.setAttribute(name, value);
  }
}

/** @typedef {{title: string, class?: string}} Column */

/**
 * A row whose first cell is its header. A null cell does not apply to the row.
 *
 * @type {(columns: Column[], cells: (Child | Child[])[], attributes?: Attributes) => HTMLElement}
 */
export function row(columns, cells, attributes = {}) {
  const made = cells.map((cell, index) => {
    const { title, class: kind = "" } = columns[index];
    const content = [cell].flat();
    if (index === 0) return h("th", { scope: "row" }, ...content);
    if (cell === null) return h("td", { class: `${kind} blank muted` }, "–");
    return h("td", { class: kind, "data-column": kind !== "actions" && title }, ...content);
  });
  return h("tr", attributes, ...made);
}

/** @type {(columns: Column[], rows: HTMLElement[], whenEmpty: string) => HTMLElement[]} */
export function tableParts(columns, rows, whenEmpty) {
  const titles = columns.map((c) => h("th", { scope: "col", class: c.class }, c.title));
  const empty = h("tr", {}, h("td", { class: "empty", colspan: columns.length }, whenEmpty));
  return [h("thead", {}, h("tr", {}, ...titles)), h("tbody", {}, ...(rows.length ? rows : [empty]))];
}
