// The gallery: one key confirms or corrects the chosen image's class, and moves on.

import { byId, describe, element, request } from "./dom.js";

let items = [];
let classes = {};
let chosen = 0;
let saving = Promise.resolve();

const target = () => byId("target").value;
const predicted = ({ result }) => result[`predicted_${target()}`] ?? result[target()];
const imageOf = ({ result }) => `api/images/${result.result_id}.jpg`;

async function fetchGallery(extra) {
  const query = new URLSearchParams({ show: byId("show").value, part_id: byId("part").value.trim(), ...extra });
  const answer = await (await request(`api/gallery?${query}`)).json();
  const [names, before] = [Object.keys(answer.classes), target()];
  classes = answer.classes;
  byId("target").replaceChildren(...names.map((name) => element("option", { value: name }, name)));
  if (names.includes(before)) byId("target").value = before;
  byId("target").hidden = names.length < 2;
  byId("new-class").hidden = !names.length;
  return answer.items;
}

export async function loadGallery(extra = {}) {
  items = await fetchGallery(extra);
  chosen = 0;
  const cards = items.map((item, index) => {
    const image = element("img", { src: imageOf(item), alt: "", loading: "lazy" });
    const card = element("li", { "data-verdict": item.result.verdict }, image, element("p"));
    card.onclick = () => choose(index);
    return card;
  });
  byId("cards").replaceChildren(...cards);
  render();
}

function render() {
  [...byId("cards").children].forEach((card, index) => {
    const item = items[index];
    const given = item.labels[target()];
    card.setAttribute("aria-selected", index === chosen);
    card.lastChild.textContent = given ? `✓ ${given}` : [item.result.verdict, predicted(item)].filter(Boolean).join(": ");
    card.lastChild.classList.toggle("labelled", Boolean(given));
  });
  const buttons = (classes[target()] ?? []).map((name, index) => {
    const button = element("button", {}, index < 9 ? element("kbd", {}, index + 1) : "", ` ${name}`);
    button.onclick = () => label(name);
    return button;
  });
  byId("classes").replaceChildren(...buttons);
  const item = items[chosen];
  byId("chosen-image").hidden = !item;
  if (item) byId("chosen-image").src = `${imageOf(item)}?heat=${byId("chosen-heat").checked}`;
  byId("chosen-caption").textContent = item
    ? `${describe(item.result)} · ${item.result.reason || item.result.verdict}`
    : "No images here";
}

function choose(index) {
  chosen = Math.max(0, Math.min(index, items.length - 1));
  render();
  byId("cards").children[chosen]?.scrollIntoView({ block: "nearest" });
}

/** Label the chosen image, or with no name take its label back. Saves queue up, so fast typing loses none. */
function label(name) {
  const item = items[chosen];
  if (!item || !target()) return undefined;
  const query = new URLSearchParams({ target: target(), ...(name && { label: name }) });
  const isNew = name && !classes[target()].includes(name);
  if (name) choose(chosen + 1);
  const saved = saving.then(async () => {
    item.labels = await (await request(`api/labels/${item.result.result_id}?${query}`, { method: "PUT" })).json();
    if (isNew) await fetchGallery({ limit: 1 });
    render();
  });
  saving = saved.catch(() => {});
  return saved.then(); // a promise of its own, so that a refusal reaches the page's notice
}

async function exportDataset() {
  await saving;
  const href = URL.createObjectURL(await (await request("api/dataset.zip")).blob());
  element("a", { href, download: "corrections.zip" }).click();
}

function onKey(event) {
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  const isActivating = event.key === "Enter" && event.target.matches("button:focus-visible, a:focus-visible");
  if (byId("gallery").hidden || isTyping || isActivating || event.ctrlKey || event.metaKey || event.altKey) return;
  const numbered = /^[1-9]$/.test(event.key) && classes[target()]?.[event.key - 1];
  const action = numbered ? () => label(numbered) : {
    enter: () => items[chosen] && predicted(items[chosen]) && label(predicted(items[chosen])),
    backspace: () => label(),
    arrowleft: () => choose(chosen - 1),
    arrowright: () => choose(chosen + 1),
    h: () => byId("chosen-heat").click(),
    n: () => byId("new-name").focus(),
  }[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action();
}

/** Hand the keyboard back to labelling once a control has been used. */
const thenBlur = (action) => (event) => {
  event.preventDefault();
  document.activeElement.blur();
  action();
};

addEventListener("keydown", onKey);
byId("show").onchange = byId("part").onchange = byId("refresh").onclick = thenBlur(loadGallery);
byId("older").onclick = thenBlur(() => items.length && loadGallery({ before: items.at(-1).result.result_id }));
byId("target").onchange = thenBlur(render);
byId("chosen-heat").onchange = render;
byId("export").onclick = thenBlur(exportDataset);
byId("new-class").onsubmit = thenBlur(() => {
  const name = byId("new-name").value.trim();
  byId("new-name").value = "";
  if (name) label(name);
});
