// The sentence browser. sentences.py gives its data. Users' text reaches the page only as text nodes.
"use strict";

const PAGE = 20;
const TIE = 1e-6;
const LARGEST_DIFF = 4e6; // Words of one line times words of the other.
const controls = document.getElementById("controls").elements;
const segmenter = new Intl.Segmenter("und", { granularity: "word" });
const loaded = new Map();
let data, lines, shown, group;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const count = (number) => number.toLocaleString("en");
const signed = (number, digits) => (number > 0 ? "+" : "") + number.toFixed(digits);
const tone = (gain) => (gain > TIE ? "better" : gain < -TIE ? "worse" : "");
const folded = (text) => text.normalize("NFKC").toLowerCase();
const chosen = () => [Number(controls.first.value), Number(controls.second.value)];

async function unpacked(index) {
  const text = atob(document.querySelectorAll("script.set")[index].textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Keeps the option of the same name, if the new set has it.
function offer(select, options, usual) {
  const before = select.selectedOptions[0]?.text;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.value = options.find(([, text]) => text === before)?.[0] ?? usual;
}

async function openSet() {
  const index = controls.set.selectedIndex;
  if (!loaded.has(index)) loaded.set(index, unpacked(index));
  const set = await loaded.get(index);
  if (index !== controls.set.selectedIndex) return;
  [data, group] = [set, null];
  offer(controls.first, [...data.systems.entries()], data.pair[0]);
  offer(controls.second, [...data.systems.entries()], data.pair[1]);
  const metrics = Object.entries(data.metrics).map(([name, metric]) => [name, metric.title]);
  offer(controls.metric, metrics, metrics[0]?.[0]);
  update();
}

// The two systems' entries in a table by metric and system, or nothing if either has none.
function both(table) {
  const pair = chosen().map((system) => table[controls.metric.value]?.[system]);
  return pair.every(Boolean) ? pair : null;
}

function update() {
  if (!data) return;
  const [first, second] = chosen();
  const scores = both(data.scores);
  const gain = (line) => (scores ? data.metrics[controls.metric.value].sign * (scores[1][line] - scores[0][line]) : 0);
  const query = folded(controls.search.value.trim());
  lines = [...data.sources.keys()].filter((line) => {
    const [a, b] = [data.translations[line][first], data.translations[line][second]];
    if (controls.differing.checked && a === b) return false;
    if (group && group.breakdown.ofLine[line] !== group.index) return false;
    const texts = [data.sources[line], a, b, ...data.references.map((reference) => reference[line])];
    return !query || texts.some((text) => folded(text).includes(query));
  });
  const order = Number(controls.order.value);
  lines.sort((a, b) => order * (gain(b) - gain(a)) || a - b);

  const [better, worse] = ["better", "worse"].map((kind) => lines.filter((line) => tone(gain(line)) === kind).length);
  const tally = ` B is better on ${count(better)}, equal on ${count(lines.length - better - worse)} and worse on ${count(worse)}.`;
  const within = group ? ` (${group.breakdown.title}: ${group.breakdown.labels[group.index]})` : "";
  document.getElementById("tally").textContent =
    `${count(lines.length)} of ${count(data.sources.length)} sentences${within}.` + (scores ? tally : "");
  document.getElementById("breakdowns").replaceChildren(...data.breakdowns.map(breakdownTable));
  document.getElementById("lines").replaceChildren();
  shown = 0;
  showMore();
}

function showMore() {
  document.getElementById("lines").append(...lines.slice(shown, (shown += PAGE)).map(sentence));
  document.getElementById("more").hidden = shown >= lines.length;
}

function table(titles, rows) {
  const head = element("tr", {}, ...titles.map((title, place) => element("th", { className: place ? "" : "text" }, title)));
  return element("div", { className: "scroll" }, element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows)));
}

function breakdownTable(breakdown) {
  const metric = breakdown.f1 ? { title: "F1", sign: 1 } : data.metrics[controls.metric.value];
  const scores = breakdown.f1 ? chosen().map((system) => breakdown.f1[system]) : both(breakdown.scores);
  if (!scores) return "";
  const rows = breakdown.labels.map((label, index) => {
    const isChosen = group?.breakdown === breakdown && group.index === index;
    const onclick = () => ((group = isChosen ? null : { breakdown, index }), update());
    const name = breakdown.ofLine ? element("button", { onclick, ariaPressed: isChosen }, label) : label;
    const change = scores[1][index] - scores[0][index];
    return element(
      "tr",
      {},
      element("td", { className: "text" }, name),
      ...[count(breakdown.sizes[index]), ...scores.map((each) => each[index].toFixed(2))].map((text) => element("td", {}, text)),
      element("td", { className: tone(metric.sign * change) }, signed(change, 2)),
    );
  });
  const titles = ["", breakdown.f1 ? "Words" : "Lines", `A ${metric.title}`, `B ${metric.title}`, "B − A"];
  return element("section", {}, element("h3", {}, breakdown.title), table(titles, rows));
}

function sentence(line) {
  const systems = chosen();
  const scores = both(data.scores);
  const head = element("p", { className: "quiet" }, `Line ${line + 1}`);
  if (scores) {
    const metric = data.metrics[controls.metric.value];
    const [before, after] = scores.map((each) => each[line]);
    const change = element("span", { className: tone(metric.sign * (after - before)) }, signed(after - before, 2));
    head.append(` · ${metric.title} ${before.toFixed(2)} → ${after.toFixed(2)} `, change);
  }
  const row = (name, side, ...text) => [element("dt", {}, name), element("dd", data.sides[side], ...text)];
  const texts = marked(...systems.map((system) => data.translations[line][system]));
  const rows = [
    row("Source", 0, data.sources[line]),
    ...data.references.map((reference) => row("Reference", 1, reference[line])),
    ...systems.map((system, side) => row(`${"AB"[side]}: ${data.systems[system]}`, 1, ...texts[side])),
  ];
  const lists = [...new Set(systems)].filter((system) => data.candidates[system]).map((system) => candidates(system, line));
  return element("article", {}, head, element("dl", {}, ...rows.flat()), ...lists);
}

// Each text as nodes, with the words that the other lacks marked. The browser knows where words end in any script.
function marked(...texts) {
  const words = texts.map((text) => Array.from(segmenter.segment(text), (part) => part.segment));
  const kept = commonWords(...words.map((each) => each.filter((word) => word.trim())));
  return words.map((each, side) => {
    const nodes = [];
    let place = 0;
    for (const word of each) {
      if (!word.trim() || kept[side].has(place++)) nodes.push(word);
      else if (nodes.at(-1)?.append) nodes.at(-1).append(word);
      // A space between two changed words is a part of the change.
      else if (nodes.at(-2)?.append && !nodes.at(-1).trim()) nodes.at(-2).append(nodes.pop(), word);
      else nodes.push(element(side ? "ins" : "del", {}, word));
    }
    return nodes;
  });
}

// The places, in each, of a longest common subsequence. Texts too long for that are left unmarked.
function commonWords(a, b) {
  if (a.length * b.length > LARGEST_DIFF) return [new Set(a.keys()), new Set(b.keys())];
  const lengths = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      lengths[i][j] = a[i] === b[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  const kept = [new Set(), new Set()];
  for (let i = 0, j = 0; i < a.length && j < b.length; ) {
    if (a[i] === b[j]) kept[0].add(i++), kept[1].add(j++);
    else if (lengths[i + 1][j] >= lengths[i][j + 1]) i++;
    else j++;
  }
  return kept;
}

// Scores and shares are relative to the decoder's own first choice. A long line is reranked in parts.
function candidates(system, line) {
  const { features, lines } = data.candidates[system];
  const parts = lines[line].filter((part) => part.length);
  if (!parts.length) return "";
  const choices = parts.map(([[, rank, , shares]]) => {
    if (rank === 1) return "kept the decoder's first candidate";
    const largest = [...shares.keys()].filter((place) => shares[place] > 0).sort((a, b) => shares[b] - shares[a]);
    const reasons = largest.slice(0, 3).map((place) => `${features[place]} ${signed(shares[place], 2)}`);
    return `chose candidate ${rank}` + (reasons.length ? `, for ${reasons.join(", ")}` : "");
  });
  const figure = (value) => element("td", { className: tone(value) }, signed(value, 2));
  const row = ([text, rank, score, shares]) =>
    element("tr", {}, element("td", { className: "text", ...data.sides[1] }, text), element("td", {}, rank), ...[score, ...shares].map(figure));
  const tables = parts.map((part) => table(["Candidate", "Decoder's rank", "Score", ...features], part.map(row)));
  return element("details", {}, element("summary", {}, `${data.systems[system]} ${choices.join("; ")}`), ...tables);
}

controls.set.form.addEventListener("input", (event) => (event.target === controls.set ? openSet() : update()));
controls.set.form.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("more").addEventListener("click", showMore);
openSet();
