// The version being served, its validation figures, and the service's traffic.

import { get } from "./api.js";
import { lineChart, table } from "./charts.js";
import { byId, count, date, empty, html, load, notice, plural, show } from "./dom.js";

const POLL_MILLISECONDS = 1000;
const SAMPLES = 60;
const OWN_POLLING = "GET /stats";
const NAMES = { encoder: "network alone", "item-knn": "item kNN" };
let samples = [];

const figure = (value) => value?.toFixed(3) ?? "–";
const percent = (value) => (value === undefined ? "–" : `${Math.round(100 * value)}%`);
const panel = (title, note, ...children) =>
  html("section", { class: "panel" }, html("h2", {}, `${title} `, html("small", {}, note)), children);

function tiles(model) {
  const ours = model.validation.results?.idfree ?? {};
  const facts = {
    Users: count(model.users),
    Items: count(model.items),
    Interactions: count(model.interactions),
    "Recall@20": figure(ours["recall@20"]),
    "Catalogue coverage": percent(ours["coverage@20"]),
  };
  const tile = ([name, value]) => html("div", { class: "panel" }, html("dt", {}, name), html("dd", {}, value));
  return html("dl", { class: "tiles" }, Object.entries(facts).map(tile));
}

function validation({ results = {}, users, ranker, reason }) {
  const ranked = Object.entries(results).sort((one, other) => other[1]["recall@20"] - one[1]["recall@20"]);
  if (!ranked.length) return panel("Beside the baselines", "", empty("Not validated", reason));
  const best = ranked[0][1]["recall@20"] || 1;
  const rows = ranked.map(([name, scores]) => [
    NAMES[name] ?? name,
    html("span", { class: "bar", "--share": scores["recall@20"] / best }, html("i"), figure(scores["recall@20"])),
    figure(scores["ndcg@20"]),
    percent(scores["coverage@20"]),
  ]);
  return panel(
    "Beside the baselines",
    `held-out rows of ${plural(users, "user")}`,
    table(
      ["Method", "Recall@20", "NDCG@20", "Coverage"],
      rows,
      ranked.findIndex(([name]) => name === "idfree"),
    ),
    html("p", { class: "hint" }, `Scorer: ${ranker}. ${reason ?? ""}`),
  );
}

function training(curve) {
  const charts = Object.entries({ loss: "Loss", "recall@20": "Recall@20 of the network alone" }).map(
    ([name, label]) => {
      const points = curve.filter((epoch) => epoch[name] != null).map((epoch) => [epoch.epoch, epoch[name]]);
      return (
        points.length > 0 && lineChart(points, { label, ends: [points[0], points.at(-1)].map(([x]) => `epoch ${x}`) })
      );
    },
  );
  return panel("Training curve", "", curve.length ? charts : empty("No epochs were run"));
}

function versions(all) {
  const newestFirst = all.toSorted((one, other) => other.created_at - one.created_at);
  const rows = newestFirst.map((version) => [
    [version.version, version.serving && html("span", { class: "tag" }, "serving")],
    date(version.created_at, "short"),
    count(version.interactions),
    figure(version.validation.results?.idfree?.["recall@20"]),
  ]);
  return panel("Versions", "", table(["Version", "Trained", "Interactions", "Recall@20"], rows));
}

function encoders(sources) {
  const rows = Object.entries(sources).map(([name, source]) => [
    name,
    source.encoder ?? "precomputed",
    source.dimensions,
  ]);
  return panel("Content", "", rows.length ? table(["Modality", "Encoder", "Size"], rows) : empty("Interactions only"));
}

async function overview() {
  const model = await get("model");
  byId("version").textContent = model.version;
  return [
    model.refused && notice(`Version ${model.refused.version} was refused: ${model.refused.reason}`),
    model.encoder_trouble && notice(`The encoders are failing: ${model.encoder_trouble}`),
    tiles(model),
    html(
      "div",
      { class: "pair" },
      validation(model.validation),
      training(model.curve),
      versions(model.versions),
      encoders(model.sources),
    ),
  ];
}

async function traffic() {
  const stats = await get("stats");
  const routes = Object.entries(stats.routes).filter(([name]) => name !== OWN_POLLING);
  const now = { time: stats.uptime_seconds, requests: routes.reduce((sum, [, route]) => sum + route.requests, 0) };
  // An earlier uptime means that the service restarted, and its counts with it.
  samples = samples.at(-1)?.time < now.time ? [...samples.slice(-SAMPLES), now] : [now];
  const rates = samples
    .slice(1)
    .map(({ time, requests }, before) => [time, (requests - samples[before].requests) / (time - samples[before].time)]);
  const label = `${(rates.at(-1)?.[1] ?? 0).toFixed(1)} requests a second`;
  const ends = [`${Math.round(now.time - samples[0].time)} s ago`, "now"];
  const rows = routes
    .sort((one, other) => other[1].requests - one[1].requests)
    .map(([name, { requests, errors, p50_ms, p99_ms }]) => [
      name,
      count(requests),
      count(errors),
      p50_ms.toFixed(1),
      p99_ms.toFixed(1),
    ]);
  return html(
    "div",
    { class: "pair" },
    rates.length ? lineChart(rates, { label, ends, floor: 0 }) : empty("Measuring the rate…"),
    table(["Since the start", "Requests", "Errors", "Median ms", "p99 ms"], rows),
  );
}

async function poll() {
  if (byId("model-view").hidden || document.hidden) samples = [];
  else show(byId("traffic"), await traffic().catch((error) => notice(error.message)));
  setTimeout(poll, POLL_MILLISECONDS);
}

poll();

export function open() {
  load(byId("overview"), overview);
}
