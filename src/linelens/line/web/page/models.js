// The models screen: swap a model, try one in the shadow, promote it, or go back.

import { ask, button, byId, element, fetchJson, fileName, fillTable, ignoreSecondTaps, notify, redraw, request, row, whole } from "./dom.js";
import { verdictWord } from "./results.js";

const PERIOD_MS = 1000;
const QUESTION = 409;
const nameOf = ({ name, model_checksum: checksum }) => `${fileName(name)} (${checksum.slice(0, 8)})`;

/** Make a change, after asking if the monitor has a doubt. */
async function change(method, path, { product, camera }, file) {
  const send = (force) => request(path, { product, camera, name: file?.name, force }, { method, body: file });
  try {
    await send().catch(async (error) => {
      if (error.status !== QUESTION) throw error;
      if (!(await ask(error.message, "Use it"))) throw new Error("");
      await send(true);
    });
  } catch (error) {
    notify(`The old model stays. ${error.message}`);
  }
  await loadModels();
}

function upload(path, slot) {
  const input = byId("model-file");
  input.value = "";
  input.onchange = () => input.files.length && change("PUT", path, slot, input.files[0]);
  input.click();
}

function modelLine(title, model, ...buttons) {
  const name = element("p", {}, `${title} `, element("strong", {}, model ? nameOf(model) : "none"));
  if (model?.unfit) name.append(element("span", { class: "warning" }, ` Marked unfit: ${model.unfit}`));
  return element("div", { class: "bar model" }, name, ...buttons);
}

function slotPanel(slot) {
  const { product, camera, model, previous, shadow } = slot;
  const back = previous ? [button(() => change("POST", "api/go-back", slot), `Go back to ${fileName(previous.name)}`)] : [];
  const shadowButtons = shadow
    ? [button(() => change("POST", "api/promote", slot), "Promote"), button(() => change("DELETE", "api/shadow", slot), "Stop the shadow")]
    : [button(() => upload("api/shadow", slot), "Try a model in the shadow")];
  return element("section", { class: "panel" },
    element("h2", {}, [product, camera].filter(Boolean).join(" · ") || "Model"),
    modelLine("Running", model, ...back, button(() => upload("api/model", slot), "Swap model")),
    modelLine("Shadow", shadow, ...shadowButtons),
    element("div", { class: "comparison" }));
}

function comparison({ shadow, compared }) {
  if (!shadow) return [];
  const disputed = compared.filter((pair) => pair.running !== pair.shadow);
  const total = (pairs) => whole(pairs.reduce((sum, { count }) => sum + count, 0));
  const summary = element("p", {}, `They disagree on ${total(disputed)} of ${total(compared)} pictures. `);
  if (!disputed.length) return [summary];
  summary.append(element("a", { href: "#gallery/disputed" }, "See those pictures"));
  const table = element("table");
  fillTable(table, ["Running", "Shadow", "Pictures"], disputed.map((pair) => row(verdictWord(pair.running), verdictWord(pair.shadow), whole(pair.count))));
  return [summary, table];
}

export async function loadModels() {
  const { slots, shadow_skipped: skipped } = await fetchJson("api/station");
  redraw(byId("slots"), slots.map((slot) => ({ ...slot, compared: null })), () => slots.map(slotPanel));
  document.querySelectorAll(".comparison").forEach((node, index) => redraw(node, slots[index], () => comparison(slots[index])));
  byId("skipped").textContent = skipped ? `It had no time for ${whole(skipped)} frames.` : "";
}

ignoreSecondTaps(byId("slots"));
// The live screen's alarm already says when the monitor does not answer.
setInterval(() => byId("models").hidden || loadModels().catch(() => {}), PERIOD_MS);
