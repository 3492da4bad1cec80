// Items as cards: a picture, a title, and the reason that they are listed.

import { get, nullIfMissing, request, url } from "./api.js";
import { byId, html } from "./dom.js";

const SIGNALS = ["taste", "liked together", "similar content", "popular", "trending", "new"];
const pictures = new Map();
const categories = new Set();
let shapeKnown = false;

export const titleOf = (item) => item.title || item.id;

/** Fetched, not linked, because an <img> cannot send the key. */
async function pictureUrl(id) {
  const photo = await (await request("GET", url("thumbnails", id))).blob();
  return photo.size ? URL.createObjectURL(photo) : null;
}

/** Posters are tall and products square: every card takes the shape of the first picture to arrive. */
function adoptShape({ target }) {
  if (shapeKnown) return;
  shapeKnown = true;
  const ratio = Math.min(Math.max(target.naturalWidth / target.naturalHeight, 2 / 3), 4 / 3);
  document.documentElement.style.setProperty("--picture-ratio", ratio);
}

/** The item's thumbnail, or its initial on a tint of its category. */
export function picture(item) {
  const hue = [...(item.categories?.[0] ?? item.id)].reduce(
    (sum, letter) => ((sum * 31) % 360) + letter.codePointAt(0),
    0,
  );
  const frame = html("span", { class: "picture", "--hue": hue, "aria-hidden": true }, [...titleOf(item)][0]);
  if (item.unknown) return frame;
  if (!pictures.has(item.id))
    pictures.set(
      item.id,
      pictureUrl(item.id).catch(() => void pictures.delete(item.id)),
    );
  pictures.get(item.id).then((src) => src && frame.replaceChildren(html("img", { src, alt: "", onload: adoptShape })));
  return frame;
}

/** The categories met so far, offered to every category field. */
function suggestCategories(item) {
  for (const name of (item.categories ?? []).flatMap((path) => path.split(" > "))) {
    if (!categories.has(name)) byId("categories").append(html("option", { value: name }));
    categories.add(name);
  }
}

const signalColour = (name) => `var(--signal-${SIGNALS.indexOf(name)}, var(--faint))`;
const helpful = (item) => Object.entries(item.explanation?.signals ?? {}).filter(([, value]) => value > 0);

function reason(item, causes) {
  const signals = helpful(item).sort((one, other) => other[1] - one[1]);
  const total = signals.reduce((sum, [, value]) => sum + value, 0);
  const summary = signals.map(([name, value]) => `${name} +${value.toFixed(2)}`).join(", ");
  const bar = html(
    "span",
    { class: "signals", role: "img", "aria-label": summary || "no signal stands out", title: summary },
    signals.map(([name, value]) => html("i", { "--share": value / total, "--colour": signalColour(name) })),
  );
  const cause = causes.get(item.explanation.because[0]);
  const why = cause
    ? [picture(cause), html("span", { title: titleOf(cause) }, "Because of ", html("b", {}, titleOf(cause)))]
    : html("span", {}, signals.length ? `Mostly ${signals[0][0]}` : "Next best");
  return html("span", { class: "reason" }, bar, html("span", { class: "cause" }, why));
}

/** `onPick` makes the card a button; `caption` replaces the category and price. */
export function card(item, { badge, caption, causes, onPick } = {}) {
  suggestCategories(item);
  const price = item.attributes?.price;
  const category = item.categories
    ?.slice(0, 2)
    .map((path) => path.split(" > ").at(-1))
    .join(", ");
  const face = html(
    onPick ? "button" : "div",
    { class: "card", title: item.description?.slice(0, 300), ...(onPick && { onclick: () => onPick(item) }) },
    picture(item),
    badge && html("span", { class: "badge" }, badge),
    html("span", { class: "title" }, titleOf(item)),
    html(
      "span",
      { class: "caption" },
      html("span", {}, caption ?? category),
      caption === undefined && typeof price === "number" && html("b", {}, price.toFixed(2)),
    ),
    item.explanation && causes && reason(item, causes),
  );
  return html("li", { "data-id": item.id }, face);
}

export const grid = (cards, kind = "") => html("ol", { class: `cards ${kind}` }, cards);

/** A ranked list with its reasons, and a legend for the signals that appear in it. */
export async function rankedCards(items, { onPick } = {}) {
  const ids = [...new Set(items.flatMap((item) => item.explanation?.because.slice(0, 1) ?? []))];
  const found = await Promise.all(ids.map((id) => get(url("items", id)).catch(nullIfMissing)));
  const causes = new Map(ids.map((id, place) => [id, found[place] ?? { id, unknown: true }]));
  const shown = new Set(items.flatMap(helpful).map(([name]) => name));
  const legend = [...shown].map((name) => html("li", { "--colour": signalColour(name) }, name));
  return [
    legend.length > 0 && html("ul", { class: "legend", "aria-label": "What raised each score" }, legend),
    grid(items.map((item, place) => card(item, { badge: String(place + 1), causes, onPick }))),
  ];
}

/** A small picture and title with a button that removes it. */
export function chip(item, verb, onRemove) {
  const remove = html(
    "button",
    { type: "button", "aria-label": `${verb} ${titleOf(item)}`, title: verb, onclick: onRemove },
    "×",
  );
  return html("li", {}, picture(item), html("span", {}, titleOf(item)), remove);
}
