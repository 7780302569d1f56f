// The gallery: one key or tap labels the chosen image. It moves on once the label is saved.

import { ask, button, byId, element, fetchJson, ignoreSecondTaps, newestOnly, notify, offer, redraw, request } from "./dom.js";
import { describe, own, picturesOf, thumbnail, verdictWord } from "./results.js";

const SAVE_MS = 10000;
const newest = newestOnly();

let items = [];
let chosen = 0;
let undos = [];
let queue = Promise.resolve();
let failures = 0;
let typedFor;

const targetOf = (item) => item?.targets.find(({ name }) => name === byId("target").value);
const classesOf = ({ classes, added }) => [...classes, ...added];
const galleryQuery = () => ({ show: byId("show").value, part_id: byId("part").value.trim() });

/** The model's answer. Of a part that is unlike the good ones, that may well be "good", which is nothing to confirm. */
const predicted = ({ result }, name) => (own(result, "check") === "anomaly" ? null : (result[`predicted_${name}`] ?? result[name]));

/** Actions take turns, so that fast typing loses none. Those typed behind one that failed would hit the wrong image. */
function inTurn(action) {
  const failuresBefore = failures;
  queue = queue
    .then(() => failures === failuresBefore && action())
    .catch((error) => {
      failures += 1;
      notify(`Not saved. ${error.message}`);
    })
    .then(render);
}

export async function loadGallery(before) {
  await queue;
  const found = (await newest(fetchJson("api/gallery", { ...galleryQuery(), before }))).items;
  if (before && !found.length) return notify("There are no older images.");
  [items, chosen, undos] = [found, 0, []];
  const cards = items.map((item, index) => {
    const card = element("li", { "data-verdict": item.result.verdict }, thumbnail(item), element("p"));
    card.onclick = () => inTurn(() => choose(index));
    return card;
  });
  byId("cards").replaceChildren(...cards);
  return render();
}

function renderCards() {
  [...byId("cards").children].forEach((card, index) => {
    const item = items[index];
    const [name, check] = [byId("target").value, own(item.result, "check")];
    const given = item.labels[name];
    const answer = ["anomaly", "camera", "limit"].includes(check) ? check : predicted(item, name);
    card.setAttribute("aria-selected", index === chosen);
    card.lastChild.textContent = given === undefined ? `${item.result.verdict}${answer == null ? "" : `: ${answer}`}` : `✓ ${given}`;
    card.lastChild.classList.toggle("labelled", given !== undefined);
  });
}

function classButtons(target) {
  return classesOf(target).map((name, index) => {
    const chooser = button(() => label((now) => (classesOf(now).includes(name) ? name : undefined)), index < 9 ? element("kbd", {}, index + 1) : "", ` ${name}`);
    if (!target.added.includes(name)) return chooser;
    const remover = Object.assign(button(() => removeClass(name), "×"), { ariaLabel: `Remove the class ${name}` });
    return element("span", { class: "joined" }, chooser, remover);
  });
}

function renderControls(item) {
  const target = targetOf(item);
  const isClass = Boolean(target?.classes.length);
  redraw(byId("classes"), target, () => (target ? classButtons(target) : []));
  if (typedFor !== target?.name) [typedFor, byId("new-name").value] = [target?.name, ""];
  byId("new-label").hidden = !target;
  Object.assign(byId("new-name"), isClass ? { placeholder: "New class", inputMode: "text" } : { placeholder: "Measured value", inputMode: "decimal" });
  byId("suggested").textContent = (isClass && predicted(item, target.name)) || "";
  byId("confirm").disabled = !byId("suggested").textContent;
  byId("unlabel").disabled = !target || !(target.name in item.labels);
  byId("undo").disabled = !undos.length;
}

function outcome({ result, shadow }) {
  const words = ({ verdict, reason }) => [verdictWord(verdict), ` ${reason}`];
  return [...words(result), ...(shadow ? [" · Shadow model: ", ...words(shadow)] : [])];
}

function render() {
  const item = items[chosen];
  const heat = byId("chosen-heat").checked;
  const names = item?.targets.map(({ name }) => name) ?? [];
  if (names.length) offer(byId("target"), names.map((name) => [name, name]));
  byId("target").hidden = names.length < 2;
  renderCards();
  renderControls(item);
  redraw(byId("chosen-pictures"), [item?.pictures, heat], () => (!item ? [] : item.pictures.length ? picturesOf(item, heat) : [thumbnail(item)]));
  const part = galleryQuery().part_id;
  byId("chosen-caption").textContent = item ? describe(item) : part ? `No result has the part id ${part}` : "No images here";
  byId("chosen-outcome").replaceChildren(...(item ? outcome(item) : []));
}

function choose(index) {
  chosen = Math.max(0, Math.min(index, items.length - 1));
  byId("cards").children[chosen]?.scrollIntoView({ block: "nearest" });
}

/** The targets of that name on all images of this item's product, each with its item. They share operators' classes. */
const alike = (item, name) =>
  items
    .filter(({ result }) => own(result, "product") === own(item.result, "product"))
    .flatMap((other) => other.targets.filter((target) => target.name === name).map((target) => [target, other]));

async function save(item, target, label) {
  const options = { method: "PUT", signal: AbortSignal.timeout(SAVE_MS) };
  const { labels, added } = await fetchJson(`api/labels/${item.result.result_id}`, { target, label }, options);
  item.labels = labels;
  for (const [each] of alike(item, target)) each.added = added;
}

/** `pick` gives the chosen image's label when its turn comes: text, null to remove it, or nothing to do nothing. */
function label(pick) {
  inTurn(async () => {
    const [index, item] = [chosen, items[chosen]];
    const target = targetOf(item);
    const name = target && pick(target, item);
    if (name === undefined) return;
    const before = item.labels[target.name];
    await save(item, target.name, name);
    undos.push({ index, target: target.name, before });
    if (name === byId("new-name").value.trim()) byId("new-name").value = "";
    if (name !== null) choose(index + 1);
  });
}

const confirm = () => label((target, item) => (target.classes.length && predicted(item, target.name)) || undefined);
const unlabel = () => label((target, item) => (target.name in item.labels ? null : undefined));
const move = (step) => inTurn(() => choose(chosen + step));

function undo() {
  inTurn(async () => {
    if (!undos.length) return;
    const { index, target, before } = undos.at(-1);
    await save(items[index], target, before);
    undos.pop();
    choose(index);
  });
}

async function removeClass(name) {
  const [item, target] = [items[chosen], byId("target").value];
  if (!(await ask(`Remove the class ${name}? Every image that has this label loses it.`, "Remove"))) return;
  inTurn(async () => {
    const { added } = await fetchJson("api/classes", { result_id: item.result.result_id, target, name }, { method: "DELETE" });
    for (const [each, other] of alike(item, target)) {
      each.added = added;
      if (other.labels[target] === name) delete other.labels[target];
    }
    undos = [];
  });
}

async function exportDataset() {
  await queue;
  const href = URL.createObjectURL(await (await request("api/dataset.zip")).blob());
  element("a", { href, download: "corrections.zip" }).click();
}

function onKey(event) {
  const isTyping = event.target.matches("input:not([type=checkbox]), select");
  const isActivating = event.key === "Enter" && event.target.matches("button:focus-visible, a:focus-visible");
  const isElsewhere = byId("gallery").hidden || document.querySelector("dialog[open]");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isElsewhere || isTyping || isActivating || event.ctrlKey || event.metaKey || event.altKey) return;
  const action = /^[1-9]$/.test(event.key) ? () => label((target) => classesOf(target)[event.key - 1]) : {
    enter: confirm,
    backspace: undo,
    delete: unlabel,
    arrowleft: () => move(-1),
    arrowright: () => move(1),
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
ignoreSecondTaps(byId("labelling"));
byId("confirm").onclick = confirm;
byId("undo").onclick = undo;
byId("unlabel").onclick = unlabel;
byId("show").onchange = byId("part").onchange = byId("refresh").onclick = thenBlur(() => loadGallery());
byId("older").onclick = thenBlur(() => items.length && loadGallery(items.at(-1).result.result_id));
byId("target").onchange = thenBlur(render);
byId("chosen-heat").onchange = render;
byId("export").onclick = thenBlur(exportDataset);
byId("new-label").onsubmit = thenBlur(() => {
  const [text, meant] = [byId("new-name").value.trim(), typedFor];
  if (text) label(({ name }) => (name === meant ? text : undefined));
});
