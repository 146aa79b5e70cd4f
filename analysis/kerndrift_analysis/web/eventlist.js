// The list of events. Only the rows in sight exist.
import { byId, fill, html } from "./dom.js";
import { detailOf, firstPlace, taskName } from "./events.js";
import { figure } from "./figures.js";

const LINES = 12;
// Browsers cut off taller elements, so a long list scrolls by more than a row for each row's height.
const TALLEST = 8e6;

/** @param {(event: number) => void} choose */
export function eventList(choose) {
  const box = byId("list");
  /** @type {{ scene: Scene, view: Stretch, chosen: number }} */
  let now;
  let [top, scrolledTo] = [0, 0];
  // On a narrow screen a row has two lines.
  const line = () => byId("rows").clientHeight / LINES;
  const lastTop = () => Math.max(0, now.scene.listed.length - LINES);
  const range = () => Math.min(TALLEST, lastTop() * line());
  /** @param {number} event */
  const placeOf = (event) =>
    firstPlace(now.scene.listed.length, (n) => now.scene.listed[n] >= event);

  function drawRows() {
    const { trace, listed } = now.scene;
    const rows = [...listed.subarray(top, top + LINES)].map((n) => {
      const [name, description] = trace.kinds[trace.kind[n]];
      const [time, detail] = [trace.time[n], detailOf(trace, n)];
      const attributes = {
        id: `event-${n}`,
        class: `event${time < now.view.from || time > now.view.to ? " outside" : ""}`,
        role: "option",
        title: description,
        "aria-selected": String(n === now.chosen),
      };
      const task = taskName(trace, trace.tasks[trace.task[n]]);
      const texts = [
        figure(Math.round(time)),
        trace.cpu[n],
        task,
        name,
        detail || trace.argument[n],
      ];
      return html(
        "div",
        attributes,
        texts.map((text) => html("span", {}, String(text))),
      );
    });
    fill(byId("rows"), rows);
    if (byId(`event-${now.chosen}`))
      box.setAttribute("aria-activedescendant", `event-${now.chosen}`);
    else box.removeAttribute("aria-activedescendant");
  }

  box.addEventListener("scroll", () => {
    if (box.scrollTop === scrolledTo) return;
    scrolledTo = box.scrollTop;
    top = Math.min(lastTop(), Math.round((scrolledTo / (range() || 1)) * lastTop()));
    drawRows();
  });
  byId("rows").addEventListener("click", (event) => {
    const row = Math.floor((event.clientY - byId("rows").getBoundingClientRect().top) / line());
    if (top + row < now.scene.listed.length) choose(now.scene.listed[top + row]);
  });
  box.addEventListener("keydown", (event) => {
    const { listed } = now.scene;
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: LINES, PageUp: -LINES, End: Infinity };
    const step = new Map(Object.entries({ ...steps, Home: -Infinity })).get(event.key);
    if (!step || !listed.length) return;
    event.preventDefault();
    const place = (now.chosen < 0 ? top - 1 : placeOf(now.chosen)) + step;
    now.chosen = listed[Math.max(0, Math.min(listed.length - 1, place))];
    choose(now.chosen);
  });

  /** @param {Scene} scene @param {Stretch} view @param {number} chosen
   * @param {Seek} seek */
  return (scene, view, chosen, seek) => {
    now = { scene, view, chosen };
    const { listed, trace } = scene;
    const place = placeOf(chosen);
    const widest = figure(Math.round(trace.time.at(-1) ?? 0)).length;
    byId("events").style.setProperty("--time", `${Math.max(widest + 1, 9)}ch`);
    if (seek === "view") top = firstPlace(listed.length, (n) => trace.time[listed[n]] >= view.from);
    if (seek === "chosen" && (place < top || place >= top + LINES)) top = place - LINES / 2;
    top = Math.max(0, Math.min(lastTop(), seek === "end" ? Infinity : top));
    byId("list-height").style.height = `${range()}px`;
    if (seek) {
      box.scrollTop = (top / (lastTop() || 1)) * range();
      scrolledTo = box.scrollTop;
    }
    drawRows();
  };
}
