// Building elements. Strings only ever become text nodes, so no title or id can become markup.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const show = (region, ...children) => region.replaceChildren(...present(children));

export const empty = (title, hint) => html("div", { class: "empty" }, html("strong", {}, title), hint);

export const notice = (...children) => html("p", { class: "notice", role: "alert" }, children);

export const count = (number) => number.toLocaleString("en");

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const date = (seconds, timeStyle) =>
  new Date(seconds * 1000).toLocaleString("en-GB", { dateStyle: "medium", timeStyle });

export function onSubmit(form, handler) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handler();
  });
}

const newestLoad = new WeakMap();

/** Fill `region` with what `build` resolves to, showing its loading and error states. Only the newest call lands. */
export async function load(region, build, { retry = true } = {}) {
  const turn = Symbol();
  newestLoad.set(region, turn);
  region.setAttribute("aria-busy", "true");
  const content = await build().catch((error) =>
    notice(error.message, retry && html("button", { onclick: () => load(region, build) }, "Try again")),
  );
  if (newestLoad.get(region) !== turn) return;
  show(region, content);
  region.setAttribute("aria-busy", "false");
}
