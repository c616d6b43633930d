// Polls the server, and keeps track of which runs are shown.

import { byId, setText } from "./dom.js";
import { showRun, showRunList } from "./panels.js";
import { COLOURS, drawPlots } from "./plots.js";

const POLL_MILLISECONDS = 2000;
const MAX_SHOWN = 6;
// The browser may share its cores with the training, so plots rest far longer than they draw.
const REST_FACTOR = 50;
const MAX_REST_MILLISECONDS = 15000;

let overview = { runs: [] };
let loaded = new Map(); // by id: the details of each shown run, and the version and group they are of
let focused = null;
let drawn = { view: null, versions: null, milliseconds: 0, restsUntil: 0 };
let timer = null;
let queue = Promise.resolve();

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The monitor does not answer. Training does not depend on it.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const address = () => new URLSearchParams(location.hash.slice(1));
const chosenGroup = () => address().get("group") ?? "";

// The runs that the address names, or else the running ones, or else the newest.
// The first has the focus.
function chosenRuns() {
  const names = new Set(address().getAll("run"));
  const named = [...names].flatMap((name) => overview.runs.filter((run) => run.name.toWellFormed() === name));
  const newest = overview.runs.toSorted((a, b) => b.started - a.started);
  const running = newest.filter((run) => run.state === "running");
  const choices = [named, running, newest.slice(0, 1)];
  return (choices.find((runs) => runs.length) ?? []).slice(0, MAX_SHOWN);
}

function choose(runs, group = chosenGroup()) {
  const choice = new URLSearchParams(runs.map((run) => ["run", run.name]));
  if (group) choice.set("group", group);
  location.hash = choice;
}

async function load(run) {
  const known = loaded.get(run.id);
  const group = chosenGroup();
  if (known?.version === run.version && known.group === group && known.details.share_read === 1) return known;
  return { version: run.version, group, details: await request(`runs/${run.id}?${new URLSearchParams({ group })}`) };
}

function linesOf(shown) {
  let used = 0;
  return shown.flatMap((run) => {
    const { members } = run.details;
    const first = used;
    used += members.length || 1;
    run.colour = COLOURS[first % COLOURS.length];
    return members.map((member, place) => ({
      ...member,
      details: run.details,
      runName: run.name,
      identity: `${run.id} ${member.index}`,
      colour: COLOURS[(first + place) % COLOURS.length],
      label: [
        (shown.length > 1 || members.length === 1) && run.name,
        members.length > 1 && `member ${member.index}`,
        ...Object.entries(member.settings).map(([key, value]) => `${key}=${Number(value.toPrecision(3))}`),
        member.diverged && "diverged",
      ].filter(Boolean).join(" · "),
    }));
  });
}

// New records wait for the end of a rest. Another choice of runs or group, or a new state, does not.
function plotIfDue(shown, lines, now) {
  // While a long history comes in, the plots are redrawn at each tenth of it.
  const parts = shown.map(({ id, state, details }) => [id, state, Math.floor(10 * details.share_read)]);
  const view = JSON.stringify([focused.id, parts, lines.map((line) => line.group)]);
  const versions = shown.map((run) => run.version).join();
  const start = performance.now();
  if (view === drawn.view && (versions === drawn.versions || (!now && start < drawn.restsUntil))) return;
  drawPlots(lines, lines.find((line) => line.details === focused.details));
  const milliseconds = performance.now() - start;
  // The lesser of two, since a first drawing is much slower than those that follow.
  const rest = Math.min(REST_FACTOR * Math.min(milliseconds, drawn.milliseconds), MAX_REST_MILLISECONDS);
  drawn = { view, versions, milliseconds, restsUntil: start + rest };
}

function show(chosen, now) {
  // In the list's order, so that colours stay put when the focus moves.
  const shown = overview.runs.filter((run) => loaded.has(run.id)).map((run) => ({ ...run, ...loaded.get(run.id) }));
  const lines = linesOf(shown);
  focused = shown.find((run) => run.id === chosen[0].id);
  setText(byId("directory"), overview.directory);
  showRunList(overview.runs, shown, focused, shown.length === MAX_SHOWN);
  byId("empty").hidden = Boolean(focused);
  byId("view").hidden = !focused;
  if (!focused) return;
  showRun(focused);
  plotIfDue(shown, lines, now);
}

// Returns whether more history is waiting.
async function update(now) {
  overview = await request("runs");
  const chosen = chosenRuns();
  const results = await Promise.allSettled(chosen.map(load));
  // A run that cannot be read must not take the list and the other runs with it.
  loaded = new Map(results.flatMap(({ value }, index) => (value ? [[chosen[index].id, value]] : [])));
  show(chosen.filter((run) => loaded.has(run.id)), now);
  const failure = results.findIndex(({ reason }) => reason);
  if (failure >= 0) throw new Error(`${chosen[failure].name}: ${results[failure].reason.message}`);
  return [...loaded.values()].some(({ details }) => details.share_read < 1);
}

// Refreshes take turns, so that an old answer never overwrites a newer one.
// `now` cuts short the plots' rest.
export function refresh({ now = false } = {}) {
  queue = queue.then(async () => {
    clearTimeout(timer);
    if (document.hidden) return;
    let isBehind = false;
    try {
      isBehind = await update(now);
      byId("problem").hidden = true;
    } catch (error) {
      setText(byId("problem"), error.message);
      byId("problem").hidden = false;
    }
    document.querySelector("main").ariaBusy = isBehind;
    timer = setTimeout(refresh, isBehind ? 0 : POLL_MILLISECONDS);
  });
  return queue;
}

byId("runs").addEventListener("click", (event) => {
  const { target } = event;
  const run = overview.runs.find((each) => each.id === target.closest("li")?.dataset.id);
  if (!run) return;
  const chosen = chosenRuns();
  const others = chosen.filter((each) => each !== run);
  if (target.type !== "checkbox") choose(chosen.includes(run) ? [run, ...others] : [run]);
  else if (target.checked) choose([...others, run]);
  else if (others.length) choose(others);
  else event.preventDefault(); // one run is always shown
});

byId("group-plots").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) choose(chosenRuns(), button.value);
});

byId("stop").addEventListener("click", async () => {
  const { id } = focused;
  choose(chosenRuns()); // so that the page stays on this run once it has ended
  const options = { method: "POST", headers: { "X-Monitor-Token": overview.token } };
  await request(`runs/${id}/stop`, options).catch((error) => alert(error.message));
  refresh();
});

addEventListener("hashchange", () => refresh());
document.addEventListener("visibilitychange", () => refresh());
refresh();
