// All but the plots: the list of runs, and the state, figures and replay of the focused one.

import { byId, fill, fillKey, setText } from "./dom.js";
import { MISSING, count, duration, lessonName, percent, score } from "./format.js";
import { COLOURS } from "./plots.js";

const SHARES = [["collect", "Collect"], ["learn", "Learn"], ["host", "Host"]];

const latest = (details) => ({ ...details.members[0]?.latest, ...details.final });
const progress = (details) => Math.min((latest(details).step ?? 0) / (details.total_steps || Infinity), 1);

export function showRunList(runs, shown, focused, isFull) {
  byId("hint").hidden = runs.length < 2;
  fill(byId("runs"), "run-row", runs, (row, run) => {
    const [tick, button, bar] = row.children;
    const view = shown.find((each) => each.id === run.id);
    row.dataset.id = run.id;
    row.classList.toggle("focused", run.id === focused?.id);
    row.style.setProperty("--colour", view?.colour ?? "");
    tick.checked = Boolean(view);
    tick.disabled = isFull && !view;
    tick.ariaLabel = `Compare ${run.name}`;
    button.title = run.name;
    setText(button.firstChild, run.name);
    setText(button.lastChild, `${run.state} · ${duration(run.silent_seconds)} ago`);
    bar.hidden = !view;
    bar.value = view ? progress(view.details) : 0;
  });
}

export function showRun(run) {
  const { details } = run;
  const amount = (all, things, drawn) => all > 1 && `${all} ${things}${drawn < all ? `, ${drawn} shown` : ""}`;
  const about = [
    details.env,
    amount(details.population, "members", details.members.length),
    amount(details.group_count, "groups", details.members[0]?.groups.length),
    `last wrote ${duration(run.silent_seconds)} ago`,
    details.share_read < 1 && `reading its history: ${percent(details.share_read)}`,
  ];
  document.title = `${run.name} · jaxrl monitor`;
  setText(byId("name"), run.name);
  setText(byId("state"), run.state);
  setText(byId("about"), about.filter(Boolean).join(" · "));
  byId("state").dataset.state = run.state;
  byId("stop").disabled = !["running", "silent"].includes(run.state);
  byId("resume").hidden = run.state !== "stopped";
  setText(byId("resume-command"), details.resume_command);
  fill(byId("figures"), "figure", figures(run), (figure, texts) => {
    texts.forEach((text, index) => setText(figure.children[index], text));
    figure.title = texts.join("\n");
  });
  showShares(latest(details));
  showReplay(run);
}

function figures(run) {
  const { details } = run;
  const { members, devices, final } = details;
  const now = latest(details);
  const mean = (metric) => {
    const values = members.map((member) => member.latest[metric]).filter((value) => value != null);
    return values.length ? values.reduce((a, b) => a + b) / values.length : null;
  };
  const ofMembers = members.length > 1 ? `mean of ${members.length} members` : "";
  const { band } = details;
  const average = band
    ? [score(band.y.at(-1)), `${score(band.low.at(-1))} to ${score(band.high.at(-1))}, of ${band.members} members`]
    : [score(mean("episode/average_return")), ofMembers];
  const isGoing = run.state === "running" && now.step && now.time && details.total_steps;
  const left = isGoing && (Math.max(details.total_steps - now.step, 0) * now.time) / now.step;
  const isFinal = "eval/return_mean" in final;
  const lessons = Object.entries(details.lesson_names).map(([parameter, names]) => {
    const index = Math.min(...members.map((member) => member.latest[`lesson/${parameter}`] ?? 0), names.length - 1);
    const reached = members.length ? index : 0;
    const title = members.length > 1 ? "Earliest lesson" : "Lesson";
    return [title, lessonName(details, parameter, reached), `${parameter}: ${reached + 1} of ${names.length}`];
  });
  return [
    ["Steps", count(now.step), details.total_steps ? `${percent(progress(details))} of ${count(details.total_steps)}` : ""],
    ["Average return", ...average],
    ["Evaluation", score(isFinal ? final["eval/return_mean"] : mean("eval/return_mean")), isFinal ? "final" : ofMembers],
    ...lessons,
    ["Speed", count(now["speed/steps_per_second"]), "steps per second"],
    ["Training time", duration(now.time), isGoing ? `about ${duration(left)} left` : ""],
    ["Devices", describeDevices(devices), devices.join(", ")],
  ];
}

function describeDevices(devices) {
  const kinds = new Set(devices.map((device) => device.split(":")[0].toUpperCase()));
  return devices.length ? `${devices.length} × ${[...kinds].join(", ")}` : MISSING;
}

function showShares(now) {
  const shares = SHARES.map(([part, name], index) => {
    const share = now[`time_share/${part}`];
    return { share, label: `${name} ${percent(share)}`, colour: COLOURS[index] };
  }).filter(({ share }) => share != null);
  fill(byId("shares"), "share", shares, (part, { share, colour }) => {
    part.style.flexGrow = share;
    part.style.background = colour;
  });
  fillKey(byId("shares-key"), shares.length ? shares : [{ label: "Not measured yet" }]);
}

function showReplay(run) {
  const image = byId("replay");
  const source = `runs/${run.id}/replay?${run.replay_version}`;
  image.hidden = !run.replay_version;
  byId("no-replay").hidden = !image.hidden;
  byId("again").hidden = image.hidden;
  if (!image.hidden && image.dataset.source !== source) image.src = image.dataset.source = source;
}

// Only a new address starts a GIF afresh.
byId("again").addEventListener("click", () => {
  byId("replay").src = `${byId("replay").dataset.source}&${Date.now()}`;
});
