
// Draws each figure's data-chart with uPlot. The legend gives the values under the cursor.
const drawn = new Map(); // by figure

function drawChart(figure, cursor) {
  const chart = JSON.parse(figure.dataset.chart);
  const colour = (name) => getComputedStyle(figure).getPropertyValue(`--${name}`);
  const number = (value) => value?.toLocaleString("en") ?? "";
  const utc = (seconds) => `${new Date(seconds * 1e3).toISOString().slice(0, 16).replace("T", " ")} UTC`;
  const axis = { stroke: colour("faint"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false } };
  // For each step of the labels, in seconds: its form, and what to add where a day begins.
  const day = "\n{MMM} {D}";
  const everyDay = [day, null, day, null, null, null, 1];
  const times = [[86400, "{MMM} {D}"], [60, "{HH}:{mm}", ...everyDay], [0, "{HH}:{mm}:{ss}", ...everyDay]];
  const options = {
    width: figure.clientWidth,
    height: 200,
    tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1e3), "Etc/UTC"),
    cursor: { ...cursor, y: false, sync: { key: "page" }, drag: { x: false } },
    scales: { x: { time: !chart.unit }, y: { range: (_, least, most) => [0, most * 1.05 || 1] } },
    axes: [
      { ...axis, space: 70, values: chart.unit ? (_, at) => at.map((x) => `${number(x)} ${chart.unit}`) : times },
      { ...axis, size: 56 },
    ],
    series: [
      { value: (_, x) => (x === null ? "Point for values" : chart.unit ? `${number(x)} ${chart.unit}` : utc(x)) },
      ...chart.lines.map((line) => ({
        label: line.name,
        stroke: colour(line.colour),
        fill: line.filled ? `${colour(line.colour)}30` : undefined,
        dash: line.dashed ? [6, 4] : undefined,
        width: line.wide ? 3 : 1.5,
        ...(chart.points && { paths: () => null }),
        points: { show: chart.points, size: line.wide ? 9 : 5, fill: colour(line.colour) },
        value: (_, value) => number(value),
      })),
    ],
  };
  return new uPlot(options, [chart.x, ...chart.lines.map((line) => line.values)], figure);
}

const dark = matchMedia("(prefers-color-scheme: dark)");

function drawCharts() {
  const state = (figure) => [figure.clientWidth, dark.matches, figure.dataset.chart].join();
  const cursors = new Map(); // so that an update leaves the values that are being read
  for (const [figure, { plot, of }] of drawn) {
    if (figure.isConnected && of === state(figure)) continue;
    if (plot.cursor.left >= 0) cursors.set(figure, { left: plot.cursor.left, top: plot.cursor.top });
    plot.destroy();
    drawn.delete(figure);
  }
  for (const figure of all("[data-chart]").filter((each) => !drawn.has(each))) {
    drawn.set(figure, { of: state(figure), plot: drawChart(figure, cursors.get(figure)) });
  }
}

addEventListener("keydown", ({ target, key, shiftKey }) => {
  const [plot, step] = [drawn.get(target)?.plot, { ArrowLeft: -1, ArrowRight: 1 }[key]];
  if (!plot || !step) return;
  const [x] = plot.data;
  const next = (plot.cursor.idx ?? -1) + step * (shiftKey ? 10 : 1);
  plot.setCursor({ left: plot.valToPos(x.at(next % x.length), "x"), top: 1 });
});
dark.addEventListener("change", drawCharts);
addEventListener("resize", drawCharts);
addEventListener("updated", drawCharts);
drawCharts();
