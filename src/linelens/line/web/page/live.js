// The live screen. Its pictures and its verdict are always of one result, and an old verdict never looks like a new one.

import { button, byId, dateTime, element, fetchJson, fileName, offer, percent, redraw, whole } from "./dom.js";
import { describe, picturesOf, showDetail, subject, thumbnail } from "./results.js";
import { targetRows } from "./values.js";

const PERIOD_MS = 200;
const PATIENCE_MS = 3000;
const STRIP_PERIOD_MS = 1000;
const FRESH_S = 5;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds, false));
const keyOf = (shown) => shown && `${shown.result.result_id} ${shown.result.judged_at}`;
const followedCamera = () => (byId("live-view").value.startsWith(":") ? byId("live-view").value.slice(1) : undefined);

let onScreen = null;
let beforeOutage = null;
let drawn = "";

function ago(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([least]) => seconds >= 2 * least) ?? [1, "s"];
  return seconds < 1 ? "just now" : `${Math.floor(seconds / size)} ${unit} ago`;
}

function showVerdict(verdict, word, reason, age = "", isFaded = false) {
  byId("verdict-panel").dataset.verdict = verdict;
  byId("verdict").textContent = word;
  byId("reason").textContent = reason;
  byId("age").textContent = age;
  byId("live").classList.toggle("faded", isFaded);
  byId("live").classList.toggle("stale", ["offline", "waiting"].includes(verdict));
}

function showOutage(word, reason) {
  beforeOutage = keyOf(onScreen);
  showVerdict("offline", word, reason);
}

function showOutcome(status, shown) {
  if (!status.ready) return showOutage("Not ready", status.reason);
  if (!shown) return showVerdict("waiting", "Waiting", `for an image from ${status.cameras.map(({ source }) => source).join(", ")}`);
  const { verdict, part_id: part, reason } = shown.result;
  if (keyOf(shown) === beforeOutage) return showVerdict("waiting", "Ready", `The last result was ${ago(shown.age_s)}`);
  const isNoPart = status.unit === "parts" && shown !== status.latest_part;
  const words = [isNoPart ? "Camera picture, not a part" : part && `Part ${part}`, reason].filter(Boolean);
  return showVerdict(verdict, verdict, words.join(" · "), ago(shown.age_s), isNoPart || shown.age_s > FRESH_S);
}

function showAlarms(texts) {
  redraw(byId("alarms"), texts, () => texts.map((text) => element("li", {}, text)));
}

function showCounts({ counts, frames, latency_ms: latency, ...status }) {
  const tile = (name, value, attributes) => element("div", attributes, element("dt", {}, name), element("dd", {}, value));
  const verdicts = Object.keys(counts).filter((verdict) => verdict !== "unjudged" || counts[verdict]);
  byId("counts").replaceChildren(
    ...verdicts.map((verdict) => tile(verdict, whole(counts[verdict]), { "data-verdict": verdict })),
    tile("yield", percent(status.yield), {}),
  );
  byId("figures").textContent = [
    `Counting ${status.unit} since ${status.since.slice(11, 16)}`,
    `${status.frames_per_s < 10 ? status.frames_per_s.toFixed(1) : whole(status.frames_per_s)} frames/s`,
    latency.p50 !== null && `${latency.p50.toFixed(1)} ms, p99 ${latency.p99.toFixed(1)}`,
    `${whole(frames.dropped)} dropped`,
  ].filter(Boolean).join(" · ");
}

function showStation({ cameras, products, product, unit, alarms, chosen_by_plc: isFixed }) {
  byId("identity").textContent = cameras.map(({ model }) => fileName(model)).join(", ");
  byId("product-choice").hidden = products.length < 2;
  byId("product-title").textContent = isFixed ? "Product, set by the PLC" : "Product";
  offer(byId("product"), products.map((name) => [name, name]));
  byId("product").disabled = isFixed;
  if (document.activeElement !== byId("product")) byId("product").value = alarms.product ? "" : product;
  const single = cameras.map(({ name }) => [`:${name}`, `Camera ${name}`]);
  offer(byId("live-view"), [["", unit === "parts" ? "Parts" : "All cameras"], ...single]);
  byId("live-view").hidden = unit !== "parts" && cameras.length < 2;
}

/** Load the pictures before their verdict is drawn, so that the two change together. One that fails is left out. */
async function showPictures(shown) {
  const isHidden = byId("live").hidden;
  const wanted = `${keyOf(shown)} ${byId("live-heat").checked} ${isHidden}`;
  if (wanted === drawn) return;
  const nodes = shown && !isHidden ? picturesOf(shown, byId("live-heat").checked) : [];
  const decoded = (node) => node.firstChild.decode().then(() => true, () => false);
  const loaded = await Promise.all(nodes.map((node) => Promise.race([decoded(node), pause(PATIENCE_MS)])));
  byId("live-pictures").replaceChildren(...nodes.filter((_, index) => loaded[index]));
  byId("live-pictures").querySelector("img")?.setAttribute("id", "live-image");
  byId("live-caption").textContent = shown ? describe(shown) : "No image yet";
  drawn = loaded.every(Boolean) ? wanted : "";
}

async function update() {
  const camera = followedCamera();
  const status = await fetchJson("api/status", { camera }, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const shown = (camera === undefined && status.latest_part) || status.latest;
  await showPictures(shown);
  onScreen = shown;
  showOutcome(status, shown);
  byId("targets").replaceChildren(...targetRows(shown?.answers ?? []));
  showAlarms(Object.values(status.alarms));
  showCounts(status);
  showStation(status);
}

export async function follow() {
  for (; ; await pause(PERIOD_MS)) {
    await update().catch(() => {
      showOutage("Offline", "The monitor does not answer");
      showAlarms(["no connection to the monitor"]);
    });
  }
}

/** The strip of recent parts that did not pass. Each entry is made once, so that its picture is fetched once. */
export async function followStopped() {
  let entries = new Map();
  for (; ; await pause(STRIP_PERIOD_MS)) {
    const items = !byId("live").hidden && (await fetchJson("api/stopped").catch(() => null));
    if (!items) continue;
    const entry = (item) => {
      const name = item.result.part_id ?? dateTime(item.time).slice(11);
      const opener = button(() => showDetail(item), thumbnail(item), element("span", {}, name));
      opener.title = `${item.result.verdict} ${subject(item.result)} ${item.result.reason}`;
      return element("li", { "data-verdict": item.result.verdict }, opener);
    };
    const keys = items.map((item) => `${keyOf(item)} ${item.pictures.length}`);
    entries = new Map(keys.map((key, index) => [key, entries.get(key) ?? entry(items[index])]));
    redraw(byId("stopped"), keys, () => entries.values());
  }
}

byId("product").onchange = async ({ target }) => {
  const product = target.value;
  await fetchJson("api/product", { product }, { method: "PUT" }).finally(() => target.blur());
};
