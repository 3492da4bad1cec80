// Show the view that the address names.

import * as add from "./add.js";
import { get } from "./api.js";
import { byId, load } from "./dom.js";
import * as model from "./model.js";
import * as users from "./users.js";
import * as visitor from "./visitor.js";

const VIEWS = { users, visitor, add, model };

async function route() {
  const manifest = await get("model");
  const [asked, query] = location.hash.slice(1).split("?");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "users";
  byId("version").textContent = manifest.version;
  document.documentElement.classList.toggle("no-pictures", !manifest.sources.image?.encoder);
  for (const link of document.querySelectorAll("nav a")) {
    const current = link.hash === `#${name}`;
    link.setAttribute("aria-current", current ? "page" : "false");
    byId(`${link.hash.slice(1)}-view`).hidden = !current;
    if (current) document.title = `${link.textContent} · idfree`;
  }
  VIEWS[name].open(new URLSearchParams(query), manifest);
}

addEventListener("hashchange", () => load(byId("startup"), route));
load(byId("startup"), route);
