// The history screen. The list, the figures and the export always follow the one filter that the form shows.

import { address, button, byId, dateTime, element, fetchJson, fileName, fillTable, newestOnly, offer, percent, row, whole } from "./dom.js";
import { own, showDetail, verdictWord } from "./results.js";

const PAGE = 50;
const PARETO_ROWS = 12;
const STOPPED = ["reject", "review", "fault"];
const form = byId("filter");
const fields = form.elements;
const newest = newestOnly();
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

let station;
let items = [];
let searched = {};

function filter() {
  const values = Object.fromEntries(new FormData(form));
  return { ...values, part_id: values.part_id.trim(), kind: values.kind.split(" ") };
}

/** What the live screen counts. */
const countedKind = () => (station.unit === "parts" ? "part weld" : "frame view");

function showResults(page) {
  items.push(...page);
  const places = [["Product", "product"], ["Camera", "camera"]].filter(([, name]) => items.some(({ result }) => own(result, name)));
  const rows = items.map((item) => {
    const { result } = item;
    const name = result.part_id ?? (fileName(result.file) || result.result_kind);
    const line = row(button(null, dateTime(item.time)), name, ...places.map(([, field]) => own(result, field) ?? ""), verdictWord(result.verdict), result.reason);
    return Object.assign(line, { onclick: () => showDetail(item) });
  });
  const nothing = searched.part_id ? `No result has the part id ${searched.part_id} and meets the filter.` : "No result meets the filter.";
  fillTable(byId("results"), ["Time", "Part or file", ...places.map(([title]) => title), "Verdict", "Reason"], rows, nothing);
  byId("more").hidden = page.length < PAGE;
}

function showShifts(shifts) {
  const verdicts = ["pass", ...STOPPED];
  const rows = shifts.map((shift) => {
    const narrow = () => {
      [fields.since.value, fields.until.value] = [shift.since.slice(0, 16), shift.until.slice(0, 16)];
      return search();
    };
    const name = `${dateTime(shift.since).slice(0, 16)} to ${shift.until.slice(11, 16)}`;
    return row(button(narrow, name), ...verdicts.map((verdict) => whole(shift.counts[verdict])), percent(shift.yield));
  });
  fillTable(byId("shifts"), ["Shift", ...verdicts, "yield"], rows, "No results.");
}

function showPareto(pareto) {
  const bars = pareto.slice(0, PARETO_ROWS);
  const rest = pareto.slice(PARETO_ROWS);
  const total = (verdict) => [verdict, sum(rest.map((each) => each[verdict]))];
  if (rest.length) bars.push({ defect: `${rest.length} others`, ...Object.fromEntries(STOPPED.map(total)) });
  const sizes = bars.map((bar) => sum(STOPPED.map((verdict) => bar[verdict])));
  const rows = bars.map((bar, index) => {
    const counts = STOPPED.map((verdict) => bar[verdict]);
    const svg = element("svg", { viewBox: `0 0 ${Math.max(...sizes)} 1`, preserveAspectRatio: "none" },
      ...counts.map((width, place) => element("rect", { "data-verdict": STOPPED[place], x: sum(counts.slice(0, place)), width, height: 1 })));
    return row(bar.defect, svg, ...counts.map(whole), percent(sum(sizes.slice(0, index + 1)) / sum(sizes)));
  });
  fillTable(byId("pareto"), ["Cause", "", ...STOPPED, "so far"], rows, "No rejects, reviews or faults.");
}

function showLog(lines) {
  const rows = lines.map(({ time, who, action, detail }) => row(dateTime(time), who, action, detail));
  fillTable(byId("log"), ["Time", "Who", "What", ""], rows, "Nothing in this time.");
}

async function search() {
  if (!form.reportValidity()) return; // a date without its time would count as no date
  const wanted = filter();
  byId("export-csv").href = address("api/results.csv", wanted);
  byId("what-if-answer").textContent = "";
  byId("history").ariaBusy = true;
  const period = { since: wanted.since, until: wanted.until, plc: byId("log-plc").checked };
  const answers = [fetchJson("api/search", { ...wanted, limit: PAGE }), fetchJson("api/summary", wanted), fetchJson("api/log", period)];
  const [page, summary, log] = await newest(Promise.all(answers));
  [searched, items] = [wanted, []];
  const count = sum(Object.values(summary.counts));
  byId("found").textContent = `${whole(count)} ${count === 1 ? summary.unit.slice(0, -1) : summary.unit} · yield ${percent(summary.yield)} · times in ${summary.time_zone}`;
  showResults(page);
  showShifts(summary.shifts);
  showPareto(summary.pareto);
  showLog(log);
  byId("history").ariaBusy = false;
}

export async function loadHistory() {
  const isFirst = !station;
  station = await fetchJson("api/status");
  for (const [select, names] of [[fields.product, station.products], [fields.camera, station.cameras.map(({ name }) => name)]]) {
    offer(select, [["", "Any"], ...names.filter(Boolean).map((name) => [name, name])]);
    select.parentNode.hidden = names.length < 2;
  }
  byId("log-choice").hidden = station.products.length < 2;
  if (isFirst) fields.kind.value = countedKind();
  await search();
}

async function tryThreshold(event) {
  event.preventDefault();
  const answer = await fetchJson("api/what-if", { ...searched, ...Object.fromEntries(new FormData(event.target)) });
  byId("what-if-answer").textContent = answer.results
    ? `Of the newest ${whole(answer.results)} results with this score, ${whole(answer.stopped)} were stopped. ` +
      `This threshold would stop ${whole(answer.newly_stopped)} more, and let go ${whole(answer.newly_passed)} that this check stopped. ` +
      "Nothing has been changed: use linelens adjust for that."
    : "None of these results has that score.";
}

form.onchange = ({ target }) => {
  // A part's results are of several kinds, and a camera's share of a part is a picture.
  if (target === fields.part_id) fields.kind.value = target.value.trim() ? "" : countedKind();
  if (target === fields.camera) fields.kind.value = target.value ? "frame view" : countedKind();
  return search();
};
form.onsubmit = (event) => {
  event.preventDefault();
  return search();
};
byId("clear").onclick = () => {
  form.reset();
  fields.kind.value = countedKind();
  return search();
};
byId("export-csv").onclick = () => form.reportValidity();
byId("more").onclick = async () => {
  showResults(await newest(fetchJson("api/search", { ...searched, limit: PAGE, before: items.at(-1).result.result_id })));
};
byId("log-plc").onchange = search;
byId("what-if").onsubmit = tryThreshold;
byId("what-if").elements.score.onchange = ({ target }) => {
  target.form.elements.threshold.value = target.value === "risk" ? 0.5 : 1;
};
