// Helpers for both views. Text always enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "rect", "polyline"].includes(tag);
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Fetch, and throw the monitor's own explanation if it refuses. */
export async function request(path, options = {}) {
  const response = await fetch(new URL(path, location.origin + location.pathname), options);
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

let noticeTimer;

export function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (byId("notice").hidden = true), 8000);
}

/** Which part or file a result belongs to, and when it was judged. */
export function describe(result) {
  const file = result.file.split(/[\\/]/).pop();
  const parts = [result.part_id && `Part ${result.part_id}`, file, result.frame && `frame ${result.frame}`];
  return [...parts, new Date(result.judged_at).toLocaleTimeString()].filter(Boolean).join(" · ");
}
