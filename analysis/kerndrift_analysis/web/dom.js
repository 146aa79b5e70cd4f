// What every page needs. Text only ever becomes a text node, so no name can be markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | undefined>} Attributes */

/** @template {Element} T @param {T} element @param {Attributes} attributes
 * @param {(Child | Child[])[]} children */
function dressed(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Attributes} attributes
 * @param {(Child | Child[])[]} children */
export function html(tag, attributes = {}, ...children) {
  return dressed(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {(Child | Child[])[]} children */
export function svg(tag, attributes = {}, ...children) {
  return dressed(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {Element} element @param {(Child | Child[])[]} children */
export function fill(element, ...children) {
  element.replaceChildren();
  dressed(element, {}, children);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} text */
export function quiet(text) {
  return html("p", { class: "quiet" }, text);
}

/** @param {Child} label @param {() => void} act @param {Attributes} attributes */
export function button(label, act, attributes = {}) {
  const made = html("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", act);
  return made;
}

/** @param {string} label @param {[string, string][]} options Values with their texts.
 * @param {string} chosen @param {(value: string) => void} act */
export function choice(label, options, chosen, act) {
  const entries = options.map(([value, text]) => html("option", { value }, text));
  const select = html("select", { name: label }, entries);
  select.value = chosen;
  select.addEventListener("change", () => act(select.value));
  return html("label", {}, `${label} `, select);
}

/** Return a name that may break where its parts meet, and so need not within a number.
 * @param {string} name */
export function breakable(name) {
  const parts = name.split(/(?<=[:/_]|,(?=\D))|(?=[=@#])/);
  return html(
    "span",
    {},
    parts.flatMap((part, n) => [n > 0 && html("wbr"), part]),
  );
}

/** @param {string[]} headings @param {Child[][]} rows
 * @param {number[]} figures The columns that are aligned to the right.
 * @param {Child[]} [total] A last row that sums the others up. */
export function listing(headings, rows, figures = [], total = undefined) {
  /** @param {"th" | "td"} tag @param {Child[]} row */
  const line = (tag, row) => {
    const cells = row.map((text, n) => {
      const look = figures.includes(n) ? "figure" : undefined;
      return html(tag, { class: look, "data-label": headings[n] }, text);
    });
    return html("tr", {}, cells);
  };
  const lines = rows.map((row) => line("td", row));
  const parts = [html("thead", {}, line("th", headings)), html("tbody", {}, lines)];
  const foot = total && html("tfoot", {}, line("td", total));
  return html("div", { class: "fitted" }, html("table", { class: "list" }, parts, foot));
}

/** @param {string} text */
export function subheading(text) {
  return html("h3", {}, text);
}

export const SMALL_FONT = "11px system-ui, sans-serif";
const ruler = /** @type {CanvasRenderingContext2D} */ (html("canvas").getContext("2d"));
ruler.font = SMALL_FONT;

/** Return the pixels that a label of a chart takes. @param {string} text */
export function widthOf(text) {
  return ruler.measureText(text).width;
}

/** @param {string} name */
export function unpacked(name) {
  const text = atob(byId(`blob-${name}`).textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

/** @type {Map<string, Promise<any>>} */
const unpackedSoFar = new Map();

/** Return data that the page carries. Each is unpacked when it is first needed.
 * @param {string} name @returns {Promise<any>} */
export function blob(name) {
  const found = unpackedSoFar.get(name) ?? unpacked(name).json();
  unpackedSoFar.set(name, found);
  return found;
}

byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = style.colorScheme ? "" : dark ? "light" : "dark";
  dispatchEvent(new Event("themechange"));
});
