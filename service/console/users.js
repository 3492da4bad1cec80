// A user's history beside their recommendations.

import { get, nullIfMissing, url } from "./api.js";
import { card, grid, rankedCards } from "./cards.js";
import { byId, date, empty, html, load, onSubmit, plural } from "./dom.js";

const LIST_LENGTH = 20;
const HISTORY_EVENTS = 60;
const HISTORY_CARDS = 18;
// A comma starts a new condition only before something that looks like one.
const BETWEEN_CONDITIONS = /,(?=[^,]+[<>=])/;
const field = byId("user-form").elements.user;
const filters = byId("filters");
let user;

async function pastItems(id) {
  const answer = await get(url("users", id, { details: true, last: HISTORY_EVENTS })).catch(nullIfMissing);
  if (id === user) byId("history-count").textContent = answer ? `${plural(answer.count, "event")}, newest first` : "";
  if (!answer?.history.length) return empty("No history", "The service has no events for this user.");
  const events = answer.history.toReversed();
  const newestOfEach = events.filter((event, place) => events.findIndex((e) => e.item_id === event.item_id) === place);
  const cards = newestOfEach
    .slice(0, HISTORY_CARDS)
    .map(({ item_id, item, event_type, rating, timestamp }) =>
      card(
        { id: item_id, unknown: !item, ...item },
        {
          badge: rating === null ? event_type : `★ ${+rating.toFixed(2)}`,
          caption: timestamp === null ? "" : date(timestamp),
        },
      ),
    );
  return grid(cards, "small");
}

async function recommendations(id) {
  const { category, where, diversity, include_seen } = filters.elements;
  const path = url("recommend", id, {
    k: LIST_LENGTH,
    category: category.value.trim(),
    where: where.value.split(BETWEEN_CONDITIONS).map((condition) => condition.trim()),
    diversity: diversity.valueAsNumber,
    include_seen: include_seen.checked,
    explain: true,
    details: true,
  });
  const { items, source } = await get(path);
  if (!items.length) return empty("Nothing matches", "Loosen the category or the conditions.");
  return [
    source === "trending" && html("p", { class: "hint" }, "With nothing to go on, this user gets the trending list."),
    await rankedCards(items),
    html("code", { class: "request" }, `GET /${path}`),
  ];
}

const refreshList = () => user && load(byId("recommended"), () => recommendations(user));

function showUser(id) {
  user = field.value = id;
  load(byId("history"), () => pastItems(id));
  refreshList();
}

export const userLink = (id) => `#users?${new URLSearchParams({ id })}`;

function goTo(id) {
  if (id !== user) history[user ? "pushState" : "replaceState"](null, "", userLink(id));
  showUser(id);
}

function pickRandom() {
  load(byId("recommended"), async () => {
    const { users } = await get(url("users", null, { sample: 2 }));
    if (!users.length) return empty("No users yet", "They appear with their first event.");
    if (!byId("users-view").hidden) goTo(users.find((id) => id !== user) ?? user);
  });
}

onSubmit(byId("user-form"), () => goTo(field.value));
onSubmit(filters, refreshList);
filters.addEventListener("change", refreshList);
byId("random-user").addEventListener("click", pickRandom);

export function open(parameters) {
  const id = parameters.get("id") || user;
  if (id) showUser(id);
  else pickRandom();
}
