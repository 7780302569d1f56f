// The live view. It never keeps showing an old verdict once the monitor, its source or its storage is gone.

import { byId, describe, element, request } from "./dom.js";

const PERIOD_MS = 200;
const PATIENCE_MS = 3000;
const whole = (number) => Math.round(number).toLocaleString();
const short = (number) => number.toLocaleString(undefined, { maximumSignificantDigits: 4 });
const milliseconds = (number) => (number === null ? "–" : `${number.toFixed(1)} ms`);

function tile(name, value, verdict) {
  const attributes = verdict ? { "data-verdict": verdict } : {};
  return element("div", attributes, element("dt", {}, name), element("dd", {}, value));
}

/** Recent values, over the band between the limits. */
function chart(target, values) {
  const marks = [...values, target.low, target.high].filter((value) => value !== null);
  const [least, most] = [Math.min(...marks), Math.max(...marks)];
  const y = (value) => 88 - (76 * (value - least)) / (most - least || 1);
  const svg = element("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  if (target.low !== null || target.high !== null) {
    const top = target.high === null ? 0 : y(target.high);
    svg.append(element("rect", { y: top, width: 100, height: (target.low === null ? 100 : y(target.low)) - top }));
  }
  const points = values.map((value, index) => `${(100 * index) / (values.length - 1 || 1)},${y(value)}`);
  svg.append(element("polyline", { points: points.join(" ") }));
  return svg;
}

function limits({ low, high }) {
  if (low !== null && high !== null) return ` · ${short(low)} to ${short(high)}`;
  if (low !== null) return ` · at least ${short(low)}`;
  return high === null ? "" : ` · at most ${short(high)}`;
}

function targetRow(target, shown, trend) {
  const { name, low, high } = target;
  const answer = shown?.outputs[name];
  const figure = element("strong", {}, "–");
  const row = element("div", { class: "target" }, element("div", {}, element("span", {}, name + limits(target)), figure));
  if (typeof answer === "string") {
    figure.replaceChildren(answer, element("small", {}, `${(100 * shown.confidence[name]).toFixed(1)}%`));
    row.classList.toggle("outside", target.good.length > 0 && !target.good.includes(answer));
  } else if (typeof answer === "number") {
    const margin = Number((shown.intervals[name][1] - answer).toPrecision(2));
    figure.replaceChildren(short(answer), element("small", {}, `± ${short(margin)}`));
    row.classList.toggle("outside", answer < (low ?? -Infinity) || answer > (high ?? Infinity));
  }
  if (!target.classes.length) {
    row.append(chart(target, trend.map((outputs) => outputs[name]).filter(Number.isFinite)));
  }
  return row;
}

function showVerdict(verdict, word, reason) {
  byId("verdict-panel").dataset.verdict = verdict;
  byId("verdict").textContent = word;
  byId("reason").textContent = reason;
  document.body.classList.toggle("stale", verdict === "offline" && !byId("live").hidden);
}

function showAlarms(texts) {
  const shown = [...byId("alarms").children].map((item) => item.textContent);
  if (shown.join() !== texts.join()) byId("alarms").replaceChildren(...texts.map((text) => element("li", {}, text)));
}

function render(status) {
  const shown = status.latest_part ?? status.latest;
  const { counts, frames, model } = status;
  if (!status.ready) {
    showVerdict("offline", "Not ready", status.reason);
  } else if (shown) {
    const { verdict, part_id: part, reason } = shown.result;
    const age = shown.age_s > 10 && `at ${new Date(shown.result.judged_at).toLocaleTimeString()}`;
    const subject = part ? `Part ${part}` : status.unit === "parts" && "Live frame, no trigger yet";
    showVerdict(verdict, verdict, [subject, reason, age].filter(Boolean).join(" · "));
  } else {
    showVerdict("waiting", "Waiting", `for an image from ${status.source}`);
  }
  showAlarms(Object.values(status.alarms));
  const modelName = model.name.split(/[\\/]/).pop();
  byId("identity").textContent = `${modelName} (${status.model_checksum.slice(0, 8)}) · ${status.source}`;
  byId("targets").replaceChildren(...model.targets.map((target) => targetRow(target, shown, status.trend)));
  const verdicts = Object.keys(counts).filter((verdict) => verdict !== "unjudged" || counts[verdict]);
  byId("counts").replaceChildren(...verdicts.map((verdict) => tile(verdict, whole(counts[verdict]), verdict)));
  byId("figures").replaceChildren(
    // Rounded down, so that one reject in many never reads as 100%.
    tile(status.unit === "parts" ? "part yield" : "yield", status.yield === null ? "–" : `${(Math.floor(1000 * status.yield) / 10).toFixed(1)}%`),
    tile("frames/s", status.frames_per_s < 10 ? status.frames_per_s.toFixed(1) : whole(status.frames_per_s)),
    tile("latency", milliseconds(status.latency_ms.p50)),
    tile("p99", milliseconds(status.latency_ms.p99)),
    tile("dropped", whole(frames.dropped)),
  );
}

let shownImage = "";

/** Load the frame before its verdict is drawn, so that the two change together. */
async function showImage(latest) {
  if (!latest || byId("live").hidden) return;
  const { result } = latest;
  const address = `api/live/${result.result_id ?? 0}.jpg?heat=${byId("live-heat").checked}&at=${result.judged_at.replace(/\D/g, "")}`;
  if (address === shownImage) return;
  const image = element("img", { id: "live-image", alt: "The latest frame" });
  if (latest.has_image) image.src = address;
  const timeout = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS, false));
  image.hidden = !(await Promise.race([image.decode().then(() => true, () => false), timeout]));
  byId("live-image").replaceWith(image);
  byId("live-caption").textContent = describe(result);
  shownImage = image.hidden ? "" : address;
}

export async function follow() {
  for (;;) {
    try {
      const status = await (await request("api/status", { signal: AbortSignal.timeout(PATIENCE_MS) })).json();
      await showImage(status.latest);
      render(status);
    } catch {
      showVerdict("offline", "Offline", "The monitor does not answer");
      showAlarms(["no connection to the monitor"]);
    }
    await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  }
}
