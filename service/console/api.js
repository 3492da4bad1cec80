// Calls to the public API, asking for the key when the service wants one.

import { byId } from "./dom.js";

const KEY = "idfree-key";
const REASONS = {
  first: "Enter its IDFREE_API_KEY. It is kept in this tab only.",
  401: "That key was not accepted.",
  403: "That is the read key. The console needs IDFREE_API_KEY.",
};
let asking = null;

/** Calls that are refused together share one prompt. Resolves to whether a key was given. */
function askForKey(reason) {
  return (asking ??= new Promise((resolve) => {
    const dialog = byId("key-dialog");
    const form = dialog.querySelector("form");
    byId("key-reason").textContent = reason;
    dialog.returnValue = "";
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem(KEY, form.elements.key.value.trim());
      form.reset();
      asking = null;
      resolve(Boolean(dialog.returnValue));
    };
    dialog.showModal();
  }));
}

export async function request(method, path, body) {
  const key = sessionStorage.getItem(KEY);
  const headers = {
    ...(key && { Authorization: `Bearer ${key}` }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.ok) return response;
  const wrongKey = response.status === 401 || (response.status === 403 && key);
  if (wrongKey && (await askForKey(REASONS[key ? response.status : "first"]))) return request(method, path, body);
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? `The service answered ${response.status}.`), { status: response.status });
}

export async function call(method, path, body) {
  const answer = await (await request(method, path, body)).json();
  if ("items" in answer) byId("degraded").hidden = !answer.degraded;
  return answer;
}

export const get = (path) => call("GET", path);

/** A route, relative so that a proxy may mount the service anywhere. Lists repeat; empty values are left out. */
export function url(route, id, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values]
      .flat()
      .filter(Boolean)
      .map((value) => [name, value]),
  );
  return `${route}${id ? `/${encodeURIComponent(id)}` : ""}${pairs.length ? `?${new URLSearchParams(pairs)}` : ""}`;
}

/** For `.catch`: something that is not there is null, not an error. */
export function nullIfMissing(error) {
  if (error.status === 404) return null;
  throw error;
}
