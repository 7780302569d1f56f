// A result's classes and values, each value beside its recent trend.

import { element } from "./dom.js";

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

const exact = (number) => number.toLocaleString(undefined, { maximumSignificantDigits: 7 });

function limits({ low, high }) {
  if (low !== null && high !== null) return ` · ${exact(low)} to ${exact(high)}`;
  if (low !== null) return ` · at least ${exact(low)}`;
  return high === null ? "" : ` · at most ${exact(high)}`;
}

/** The value and its margin, to two digits of the margin. */
function withMargin(value, margin) {
  if (!margin) return [exact(value)];
  const decimals = Math.min(8, Math.max(0, 1 - Math.floor(Math.log10(margin))));
  const text = (number) => number.toLocaleString(undefined, { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  return [text(value), element("small", {}, `± ${text(margin)}`)];
}

function targetRow(target, { outputs, confidence, intervals, trend }, prefix) {
  const { name, low, high } = target;
  const answer = outputs[name];
  const figure = element("strong", {}, "–");
  const row = element("div", { class: "target" }, element("span", {}, prefix + name + limits(target)), figure);
  if (typeof answer === "string") {
    figure.replaceChildren(answer, element("small", {}, `${(100 * confidence[name]).toFixed(1)}%`));
    row.classList.toggle("outside", target.good.length > 0 && !target.good.includes(answer));
  } else if (typeof answer === "number") {
    figure.replaceChildren(...withMargin(answer, intervals[name][1] - answer));
    row.classList.toggle("outside", answer < (low ?? -Infinity) || answer > (high ?? Infinity));
  }
  if (!target.classes.length) row.append(chart(target, trend.map((each) => each[name]).filter(Number.isFinite)));
  return row;
}

export const targetRows = (answers) =>
  answers.flatMap((each) => each.targets.map((target) => targetRow(target, each, answers.length > 1 ? `${each.camera} · ` : "")));
