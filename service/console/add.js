// Post an item, and see where it landed.

import { call, get, url } from "./api.js";
import { chip, picture, rankedCards, titleOf } from "./cards.js";
import { byId, empty, html, load, onSubmit, show } from "./dom.js";
import { userLink } from "./users.js";

const ADDED = "idfree-added";
const form = byId("item-form");
const { title, description, category, photo, features } = form.elements;
let posting = false;

// Remembered by the browser, so that a trial item can still be removed tomorrow.
const added = () => JSON.parse(localStorage.getItem(ADDED) ?? "[]");

function showAdded(items) {
  localStorage.setItem(ADDED, JSON.stringify(items));
  show(
    byId("added"),
    items.map((item) => chip({ ...item, unknown: true }, "Remove", () => remove(item))),
  );
}

function remove(item) {
  title.focus();
  load(byId("placed"), async () => {
    await call("DELETE", url("items", item.id));
    showAdded(added().filter(({ id }) => id !== item.id));
    return empty("Removed", `“${titleOf(item)}” has left the catalogue.`);
  });
}

const asDataUrl = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

function showPhoto() {
  const preview = byId("preview");
  const [file] = photo.files;
  URL.revokeObjectURL(preview.src);
  preview.hidden = !file;
  if (file) preview.src = URL.createObjectURL(file);
}

async function post() {
  // Always a new id, because posting an existing one would replace that item.
  const id = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  const categories = [category.value.trim()].filter(Boolean);
  const item = { id, title: title.value, description: description.value, categories };
  const image = photo.files[0] && (await asDataUrl(photo.files[0]));
  const started = performance.now();
  await call("POST", "items", { ...item, image, features: features.value ? JSON.parse(features.value) : undefined });
  const milliseconds = Math.round(performance.now() - started);
  showAdded([...added(), { id, title: item.title }]);
  form.reset();
  showPhoto();
  return placement(item, milliseconds);
}

async function placement(item, milliseconds) {
  const [{ items }, { users }] = await Promise.all([
    get(url("similar", item.id, { k: 10, details: true, explain: true })),
    get(url("audience", item.id, { k: 12 })),
  ]);
  const people = users.map(({ id, score }) =>
    html("li", {}, html("a", { href: userLink(id) }, html("span", {}, id), html("small", {}, score.toFixed(2)))),
  );
  const summary = html("p", {}, `Added in ${milliseconds} ms as `, html("code", {}, item.id));
  return [
    html(
      "div",
      { class: "panel posted", role: "status" },
      picture(item),
      html("div", {}, html("h2", {}, item.title), summary),
    ),
    html("h2", {}, "Who would get it ", html("small", {}, "keenest first")),
    people.length ? html("ol", { class: "people" }, people) : empty("No users yet"),
    html("h2", {}, "Similar items"),
    items.length ? await rankedCards(items) : empty("No other items"),
  ];
}

onSubmit(form, async () => {
  if (posting) return;
  posting = true;
  await load(byId("placed"), post, { retry: false });
  posting = false;
  byId("placed").firstChild.scrollIntoView({ block: "nearest" });
});
photo.addEventListener("change", showPhoto);
form.addEventListener("dragover", (event) => event.preventDefault());
form.addEventListener("drop", (event) => {
  if (byId("drop").hidden || !event.dataTransfer.files.length) return;
  event.preventDefault();
  photo.files = event.dataTransfer.files;
  showPhoto();
});

export function open(parameters, model) {
  byId("drop").hidden = !model.sources.image?.encoder;
  byId("features").hidden = Object.values(model.sources).every((source) => source.encoder);
  showAdded(added());
  if (!byId("placed").hasChildNodes()) {
    show(byId("placed"), empty("Nothing added yet", "Its similar items, and the users who would get it, appear here."));
  }
}
