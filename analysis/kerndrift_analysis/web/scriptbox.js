// The box with the user's script. Its text, and the script that is on, outlast a reload.
import { byId } from "./dom.js";

const scriptBox = /** @type {HTMLTextAreaElement} */ (byId("script"));
// Not in the address, or a link could bring a script that bends what the page shows.
const KEPT_AS = `kerndrift script ${location.pathname}`;

/** A browser may forbid storage, and the page must then work without it.
 * @template T @param {(storage: Storage) => T} use */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

/** @param {string} text */
export function tellOfScript(text, failed = false) {
  Object.assign(byId("script-state"), { textContent: text, className: failed ? "alarm" : "" });
}

/** Return the script that was on before a reload, or "".
 * @param {(code: string) => void} use Is given "" to turn it off. */
export function followScriptBox(use) {
  const kept = withStorage((storage) => JSON.parse(storage.getItem(KEPT_AS) ?? "null"));
  let on = String(kept?.on ?? "");
  scriptBox.value = kept?.text ?? scriptBox.value;
  const keep = () =>
    withStorage((storage) =>
      storage.setItem(KEPT_AS, JSON.stringify({ text: scriptBox.value, on })),
    );
  /** @param {string} code */
  const turnOn = (code) => {
    on = code;
    keep();
    use(code);
  };
  byId("run").addEventListener("click", () => turnOn(scriptBox.value));
  byId("stop").addEventListener("click", () => turnOn(""));
  scriptBox.addEventListener("input", keep);
  scriptBox.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) turnOn(scriptBox.value);
  });
  byId("script-file").addEventListener("change", async (event) => {
    const input = /** @type {HTMLInputElement} */ (event.target);
    scriptBox.value = (await input.files?.[0]?.text()) ?? scriptBox.value;
    input.value = "";
    turnOn(scriptBox.value);
  });
  return on;
}
