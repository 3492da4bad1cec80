// A visitor whom the service has never seen: their clicks travel with each request.

import { call, get, url } from "./api.js";
import { card, chip, grid, rankedCards } from "./cards.js";
import { byId, empty, load, onSubmit, show } from "./dom.js";

const LIST_LENGTH = 12;
const form = byId("search-form");
const clicked = new Map();

function markClicked() {
  for (const entry of byId("browse").querySelectorAll("li")) {
    entry.firstChild.setAttribute("aria-pressed", clicked.has(entry.dataset.id));
  }
}

function toggle(item) {
  if (!clicked.delete(item.id)) clicked.set(item.id, item);
  refresh();
}

async function browse() {
  const q = form.elements.q.value.trim();
  byId("browse-title").textContent = q ? `Results for “${q}”` : "Trending";
  await load(byId("browse"), async () => {
    const { items } = await get(url(q ? "search" : "trending", null, { q, k: LIST_LENGTH, details: true }));
    return items.length ? grid(items.map((item) => card(item, { onPick: toggle }))) : empty("Nothing found");
  });
  markClicked();
}

function refresh() {
  // The focused card or chip is about to be replaced, and a keyboard must not lose its place.
  const title = byId("for-you-title");
  if (title.closest("section").contains(document.activeElement)) title.focus({ preventScroll: true });
  markClicked();
  show(
    byId("clicked"),
    [...clicked.values()].map((item) => chip(item, "Forget", () => toggle(item))),
  );
  byId("start-again").hidden = !clicked.size;
  load(byId("for-you"), async () => {
    if (!clicked.size) return empty("No clicks yet", "Pick an item, and a personal list appears here.");
    const asked = { history: [...clicked.keys()], k: LIST_LENGTH, details: true, explain: true };
    const { items } = await call("POST", "recommend", asked);
    return items.length ? rankedCards(items, { onPick: toggle }) : empty("You have seen it all");
  });
}

onSubmit(form, browse);
byId("start-again").addEventListener("click", () => {
  clicked.clear();
  refresh();
});

export function open(parameters, model) {
  form.hidden = !model.sources.text?.encoder;
  browse();
  refresh();
}
