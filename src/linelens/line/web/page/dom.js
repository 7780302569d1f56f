// Helpers for every screen. Text always enters the page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);
export const whole = (number) => Math.round(number).toLocaleString();
export const short = (number) => number.toLocaleString(undefined, { maximumSignificantDigits: 3 });
export const fileName = (path) => path.split(/[\\/]/).pop();

/** Rounded down, so that one reject in many never reads as 100%. */
export const percent = (share) => (share === null ? "–" : `${(Math.floor(1000 * share + 1e-9) / 10).toFixed(1)}%`);

/** Times come in the line PC's zone, and are shown in it wherever the browser is. */
export const dateTime = (time) => time.slice(0, 19).replace("T", " ");

export function element(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "rect", "polyline", "text"].includes(tag);
  const node = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function button(onclick, ...children) {
  return Object.assign(element("button", { type: "button" }, ...children), { onclick });
}

const DOUBLE_TAP_MS = 500;

/** The second half of a double tap would act on what the first has brought up. A click made by a key has no `detail`. */
export function ignoreSecondTaps(node) {
  let lastTap = -Infinity;
  const onClick = (event) => {
    const pressed = event.detail && event.target.closest("button");
    if (!pressed) return;
    if (event.timeStamp - lastTap < DOUBLE_TAP_MS) {
      event.stopPropagation();
      event.preventDefault();
    }
    lastTap = event.timeStamp;
    pressed.blur();
  };
  node.addEventListener("click", onClick, { capture: true });
}

export const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

export function fillTable(table, headings, rows, ifEmpty) {
  const head = element("tr", {}, ...headings.map((heading) => element("th", {}, heading)));
  table.replaceChildren(...(rows.length ? [element("thead", {}, head), element("tbody", {}, ...rows)] : [row(ifEmpty)]));
}

const drawnFrom = new WeakMap();

/** Redraw a node only when its data have changed, so that it keeps its focus and a tap on it is not lost. */
export function redraw(node, data, children) {
  const text = JSON.stringify(data);
  if (drawnFrom.get(node) !== text) node.replaceChildren(...children());
  drawnFrom.set(node, text);
}

/** Give a select these [value, text] pairs, and keep its choice. */
export function offer(select, choices) {
  const chosen = select.value;
  redraw(select, choices, () => choices.map(([value, text]) => element("option", { value }, text)));
  if (select.value !== chosen && choices.some(([value]) => value === chosen)) select.value = chosen;
}

/** Empty parameters are left out, and a list repeats its name. */
export function address(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) => [values].flat().map((value) => [name, value]));
  const query = new URLSearchParams(pairs.filter(([, value]) => (value ?? "") !== ""));
  return new URL(`${path}?${query}`, location.origin + location.pathname);
}

/** Fetch, and throw the monitor's own explanation if it refuses. A change carries the operator's name. */
export async function request(path, parameters = {}, options = {}) {
  const target = address(path, options.method ? { ...parameters, who: byId("who").value } : parameters);
  const response = await fetch(target, options).catch(() => {
    throw new Error("The monitor does not answer.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: `The monitor failed with status ${response.status}.` }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const fetchJson = async (...call) => (await request(...call)).json();

/** Wrap a fetch so that it never answers once a later one has begun. */
export function newestOnly() {
  let newest;
  return (answer) => {
    newest = answer;
    return answer.then((value) => (newest === answer ? value : new Promise(() => {})));
  };
}

let noticeTimer;

export function hideNotice() {
  byId("notice").hidden = true;
}

export function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(hideNotice, 8000);
}

export function ask(question, yes) {
  const dialog = byId("question");
  byId("question-text").textContent = question;
  byId("yes").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
