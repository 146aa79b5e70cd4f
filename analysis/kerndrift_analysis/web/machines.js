// The same variants on several machines. Each is judged against its own baseline.
import { html, quiet } from "./dom.js";
import { heatMap, legendOf } from "./heatmap.js";

/** @param {Contents} contents @param {Column[][]} views
 * @param {(machine: number, row: number, column: number) => void} open */
export function machinesPage({ machines, disagreements, legend, notes }, views, open) {
  const maps = machines.map((sheet, n) => {
    const { grid, element } = heatMap(sheet, views[n], false, (row, column) =>
      open(n, row, column),
    );
    for (const [column, row] of disagreements) grid[row][column].classList.add("disagrees");
    return html("div", {}, html("h2", {}, sheet.title), quiet(`On ${sheet.machines}.`), element);
  });
  const count = disagreements.length;
  const title = count
    ? `The runs disagree in ${count} cell${count === 1 ? "" : "s"}`
    : "The runs agree wherever they are decided";
  const about =
    `Each run is set against its own ${machines[0].sides[0].label}, never against another run. ` +
    "A dashed cell has different verdicts.";
  return [
    html("h1", {}, title),
    ...[about, ...notes].map(quiet),
    legendOf(legend),
    html("div", { class: "beside" }, maps),
  ];
}
