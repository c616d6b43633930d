// The plots. A "line" is one member of one run, with its label and colour.
// In a run with policy groups, its curves other than returns and speed are those of `line.group`.

import { byId, fill, fillKey, setText } from "./dom.js";
import { lessonName, score } from "./format.js";

export const COLOURS = [
  "#54b4ff", "#ffb454", "#4fd18b", "#c792ff", "#ff7a8a",
  "#4fd6d6", "#e2e26a", "#ff9ee0", "#a3b1ff", "#c9a88a",
];
const [CARD, GRID, QUIET, TEXT] = ["#161b24", "#232a36", "#9aa7ba", "#e6ebf2"];
const LESSON_LABEL_ROWS = 4;
const SPEED = "speed/steps_per_second";
const ELO = "self_play/elo";

// `alone` is a curve's colour when there is one line, and colour need not tell lines apart.
const RETURNS = [
  { metric: "episode/return", name: "Episode return", alone: COLOURS[0], width: 1, opacity: 0.35 },
  { metric: "episode/average_return", name: "Running average", alone: COLOURS[0], width: 2.2 },
  { metric: "episode/q0", name: "Q0", alone: COLOURS[1], width: 1.3, dash: "dot" },
  { metric: "eval/return_mean", name: "Evaluation", alone: COLOURS[2], mode: "markers" },
];
const FAINT = { width: 1, opacity: 0.55, size: 6 };
const TITLES = new Map([
  [ELO, "Elo"],
  ["loss/policy", "Policy loss"],
  ["loss/value", "Value loss"],
  [SPEED, "Steps per second"],
  ["policy/entropy", "Entropy"],
  ["value/explained_variance", "Explained variance"],
  ["episode/length", "Episode length"],
]);
const Y_AXES = new Map([
  [SPEED, { rangemode: "tozero" }],
  // It has no lower bound, and one plunge would flatten the part that tells anything.
  ["value/explained_variance", { autorangeoptions: { clipmin: -1, include: [0, 1] } }],
]);

// Plotly reads tags and links in any text that it is given.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const dotted = (...texts) => texts.filter(Boolean).join(" · ");

// Plotly follows the window's size only, and these also change with their neighbours.
const resizing = new ResizeObserver((entries) => {
  for (const { target } of entries) if (target.data && target.offsetWidth) Plotly.Plots.resize(target);
});

export function drawPlots(lines, focusedLine) {
  // A zoom lasts until other lines are shown.
  const uirevision = lines.map((line) => line.identity).join("\n") || "none";
  fillKey(byId("key"), lines.length > 1 ? lines : []);
  drawReturns(lines, focusedLine, uirevision);
  drawGroups(lines, uirevision);
  const present = new Set(lines.flatMap((line) => Object.keys(line.curves)));
  const otherLosses = [...present].filter((name) => name.startsWith("loss/") && !TITLES.has(name));
  const metrics = [...[...TITLES.keys()].filter((name) => present.has(name)), ...otherLosses];
  fill(byId("small-plots"), "small-plot", metrics, (card, metric) => {
    // A run's members and groups share one speed.
    const distinct = lines.filter((line) => line.curves[metric] && (metric !== SPEED || line.index === 0));
    const groupOf = (line) => (metric === SPEED ? null : line.group);
    const groups = [...new Set(distinct.map(groupOf))].filter(Boolean).join(", ");
    setText(card.firstChild, dotted(TITLES.get(metric) ?? metric, groups));
    const traces = distinct.flatMap((line) => {
      return trace({ ...line, label: dotted(line.label, groupOf(line)) }, { metric, width: 1.2 }, line.colour);
    });
    draw(card.lastChild, traces, layout(uirevision + metric + groups, Y_AXES.get(metric)));
  }, discard);
}

// One chart for each name of a group. Runs that have the same name share it.
function drawGroups(lines, uirevision) {
  const parts = lines.flatMap((line) => line.groups.map((group) => ({ ...line, ...group })));
  const names = [...new Set(parts.map((part) => part.name))];
  const alone = lines.length === 1;
  // In so small a chart, the noise of several lines would hide their averages.
  const styles = RETURNS.filter(({ metric }) => alone || metric !== "episode/return");
  setText(byId("returns-title"), dotted("Return", names.length && "mean of the learning agents"));
  byId("groups").hidden = !names.length;
  // All cards are in place before the first is drawn, since their number sets their size.
  fill(byId("group-plots"), "group-plot", names, () => {}, discard);
  fill(byId("group-plots"), "group-plot", names, (card, name) => {
    const [button, plot] = card.children;
    const own = parts.filter((part) => part.name === name);
    const { [ELO]: elo, "episode/average_return": average } = own.length === 1 ? own[0].latest : {};
    button.value = button.title = name;
    button.ariaPressed = own.some((part) => part.group === name);
    setText(button.firstChild, name);
    setText(button.lastChild, dotted(average != null && score(average), elo != null && `Elo ${Math.round(elo)}`));
    const traces = styles.flatMap((style) => {
      const thin = { ...style, width: Math.min(style.width, 1.5), size: 6 };
      return own.flatMap((part) => trace(part, thin, alone ? style.alone : part.colour));
    });
    draw(plot, traces, layout(uirevision + name));
  });
}

function drawReturns(lines, focusedLine, uirevision) {
  const alone = lines.length === 1;
  const traces = RETURNS.flatMap((style) => {
    const curves = lines.flatMap((line) => {
      if (!line.details.band) return trace(line, style, alone ? style.alone : line.colour);
      // Members step back, so that their band can be read.
      const isNoise = ["episode/return", "episode/q0"].includes(style.metric);
      return isNoise ? [] : trace(line, { ...style, ...FAINT }, line.colour);
    });
    if (!curves.length) return [];
    // An empty curve stands for the group in the legend, in a colour that is no one line's.
    const sample = { label: "", curves: { [style.metric]: { x: [null], y: [null] } } };
    const [entry] = trace(sample, lines[0].details.band ? { ...style, ...FAINT } : style, alone ? style.alone : TEXT);
    return [...curves, { ...entry, name: style.name, showlegend: true }];
  });
  const firsts = lines.filter((line) => line.details.band && line.index === line.details.members[0].index);
  const isOneRun = lines.every((line) => line.details === lines[0].details);
  const bands = firsts.flatMap((line, place) => bandTraces(line, isOneRun ? TEXT : line.colour, place === 0));
  const base = layout(uirevision);
  draw(byId("returns"), [...traces, ...bands, ...lines.flatMap(lessonPoints)], {
    ...base,
    ...lessonMarks(focusedLine, alone ? QUIET : focusedLine?.colour),
    xaxis: { ...base.xaxis, title: { text: "Steps", standoff: 6 } },
    margin: { ...base.margin, t: 30, b: 38 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", font: { size: 12, color: TEXT } },
  });
}

// A population's interquartile mean, and the interval around it.
function bandTraces({ details: { band }, runName }, color, showlegend) {
  const common = { x: band.x, mode: "lines", legendgroup: "band", showlegend: false };
  const edge = { ...common, line: { width: 0 }, hoverinfo: "skip" };
  return [
    { ...edge, y: band.low },
    { ...edge, y: band.high, fill: "tonexty", fillcolor: `${color}2e` },
    {
      ...common,
      y: band.y,
      text: band.x.map(() => plain(runName)),
      name: "Interquartile mean, with its 95% interval",
      showlegend,
      line: { color, width: 2.6 },
      hovertemplate: "Interquartile mean %{y:.4~g} at step %{x:,}<extra>%{text}</extra>",
    },
  ];
}

function trace(line, { metric, name, width, dash, opacity, mode, size = 8 }, color) {
  const curve = line.curves[metric];
  if (!curve) return [];
  return [{
    ...curve,
    mode: mode ?? (curve.x.length === 1 && curve.x[0] !== null ? "markers" : "lines"),
    name: plain(line.label),
    legendgroup: metric,
    showlegend: false,
    opacity,
    line: { color, width, dash },
    marker: { color, size, symbol: "diamond", line: { color: CARD, width: 1 } },
    hovertemplate: `${name ?? ""} %{y:.4~g} at step %{x:,}<extra>%{fullData.name}</extra>`,
  }];
}

const changeName = (line, change) => plain(lessonName(line.details, change.parameter, change.lesson));

// Every line's lesson changes, as rings on its running average.
function lessonPoints(line) {
  const average = line.curves["episode/average_return"];
  if (!average || !line.lesson_changes.length) return [];
  const heightAt = (step) => average.y.at(average.x.findIndex((x) => x >= step));
  return [{
    x: line.lesson_changes.map((change) => change.step),
    y: line.lesson_changes.map((change) => heightAt(change.step)),
    text: line.lesson_changes.map((change) => `${plain(change.parameter)}: ${changeName(line, change)}`),
    mode: "markers",
    name: plain(line.label),
    legendgroup: "episode/average_return",
    showlegend: false,
    marker: { size: 8, color: CARD, line: { color: line.colour, width: 2 } },
    hovertemplate: "%{text} from step %{x:,}<extra>%{fullData.name}</extra>",
  }];
}

// One line's lesson changes as named rules. Those of all lines would hide the curves.
function lessonMarks(line, color) {
  const changes = (line?.lesson_changes ?? []).toSorted((a, b) => a.step - b.step);
  const lastStep = line?.latest.step;
  let row = 0;
  return {
    shapes: changes.map(({ step }) => ({
      type: "line", x0: step, x1: step, yref: "paper", y0: 0, y1: 1, layer: "below", opacity: 0.6,
      line: { color, width: 1, dash: "4px,4px" },
    })),
    annotations: changes.map((change, index) => {
      const isCrowded = index > 0 && change.step - changes[index - 1].step < 0.12 * lastStep;
      row = isCrowded ? (row + 1) % LESSON_LABEL_ROWS : 0;
      return {
        text: changeName(line, change), x: change.step, yref: "paper", y: 0, yshift: 2 + 18 * row,
        xanchor: "left", yanchor: "bottom", xshift: 2, showarrow: false, bgcolor: CARD, font: { color },
      };
    }),
  };
}

function layout(uirevision, yaxis = {}) {
  const axis = { gridcolor: GRID, zeroline: false, automargin: true, exponentformat: "B" };
  return {
    uirevision,
    paper_bgcolor: CARD,
    plot_bgcolor: CARD,
    font: { family: "Inter, system-ui, sans-serif", size: 11, color: QUIET },
    margin: { l: 42, r: 8, t: 8, b: 20 },
    xaxis: { ...axis, showgrid: false, rangemode: "nonnegative" },
    yaxis: { ...axis, ticklabelstandoff: 4, ...yaxis },
    hovermode: "closest",
    hoverlabel: { bgcolor: GRID, bordercolor: GRID, font: { color: TEXT } },
    showlegend: false,
  };
}

function draw(element, traces, plotLayout) {
  Plotly.react(element, traces, plotLayout, { displayModeBar: false });
  resizing.observe(element);
}

function discard(card) {
  resizing.unobserve(card.lastChild);
  Plotly.purge(card.lastChild);
}
