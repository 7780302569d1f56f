// How one result is shown: in words, as pictures with its findings, and in full.

import { byId, dateTime, element, fileName, row, short } from "./dom.js";

const NAMED_FINDINGS = 12;

/** A field that linelens adds has a prefix where a target has taken its name. */
export const own = (result, name) => result[`linelens_${name}` in result ? `linelens_${name}` : name];

export const subject = (result) => (result.part_id ? `Part ${result.part_id}` : fileName(result.file));

export const verdictWord = (verdict) => element("b", { "data-verdict": verdict }, verdict);

/** Which part or file a result belongs to, and when it was judged. */
export function describe({ result, time }) {
  const part = result.part_id && subject(result);
  const frame = result.frame && `frame ${result.frame}`;
  return [part, dateTime(time), own(result, "camera"), fileName(result.file), frame].filter(Boolean).join(" · ");
}

const findingName = ({ label, length }, unit) => `${label} ${short(length)} ${unit}`;

/** Boxes in source pixels, a little outside the defects so that these stay visible. */
function findingMarks({ findings, size_wh: [width, height], unit }, isNamed) {
  const size = Math.max(width, height) / 26;
  const svg = element("svg", { viewBox: `0 0 ${width} ${height}`, "font-size": size, "stroke-width": size / 5 });
  findings.forEach((finding, index) => {
    const [left, top, right, bottom] = finding.box_xyxy.map((edge, place) => edge + (place < 2 ? -size : size) / 4);
    svg.append(element("rect", { x: left, y: top, width: right - left, height: bottom - top }));
    if (!isNamed || index >= NAMED_FINDINGS) return;
    const isLeft = left + right < width;
    const y = top > 1.3 * size ? top - size / 3 : Math.min(bottom + size, height - size / 3);
    const place = { x: isLeft ? Math.max(left, 0) : Math.min(right, width), y, "text-anchor": isLeft ? "start" : "end" };
    svg.append(element("text", place, findingName(finding, unit)));
  });
  return svg;
}

export function pictureOf(picture, { heat = false, isSmall = false, isNamed = false } = {}) {
  const image = element("img", { alt: "", loading: isSmall ? "lazy" : "eager" });
  image.src = `${picture.address}?${isSmall ? "side=240" : `heat=${heat}`}`;
  const node = element("div", { class: "picture" }, image);
  if (picture.findings.length) node.append(findingMarks(picture, !isSmall));
  if (isNamed) node.append(element("span", {}, `${picture.camera} `, verdictWord(picture.verdict)));
  return node;
}

export const picturesOf = ({ pictures }, heat) =>
  pictures.map((picture) => pictureOf(picture, { heat, isNamed: Boolean(picture.camera) }));

/** The deciding picture, small. */
export const thumbnail = ({ pictures: [picture] }) =>
  picture ? pictureOf(picture, { isSmall: true }) : element("div", { class: "picture none" }, "No picture");

export function showDetail(item) {
  const { result, labels, shadow, pictures } = item;
  const plain = Object.entries(result).filter(([, value]) => (value ?? "") !== "" && !Array.isArray(value));
  const fields = [
    ["time", dateTime(item.time)],
    ...pictures.flatMap(({ findings, unit }) => findings.map((finding) => ["finding", findingName(finding, unit)])),
    ...Object.entries(labels).map(([target, label]) => [`label of ${target}`, label]),
    ...(shadow ? [["shadow model", `${shadow.verdict} ${shadow.reason}`]] : []),
    ...plain,
  ];
  byId("detail-title").replaceChildren(verdictWord(result.verdict), ` ${subject(result)}`);
  byId("detail-fields").replaceChildren(...fields.map((field) => row(...field)));
  byId("detail-pictures").replaceChildren(...(pictures.length ? picturesOf(item, false) : [thumbnail(item)]));
  byId("detail").showModal();
}
