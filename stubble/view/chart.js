// The two charts, which share their calls and a cursor.
const LEFT = 48, RIGHT = 46, TOP = 12, BOTTOM = 20, LABEL_HEIGHT = 11;
const SQUARE = "m-4.5-4.5h9v9h-9z", DIAMOND = "m0-7l7 7-7 7-7-7z";
const SHAPES = { mask: SQUARE, trim: DIAMOND, compact: DIAMOND };
// Many large dots would hide the line that they lie on.
const DOT = edits.length < 80 ? "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0" : "m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0";
const COMPACTED = ["The client compacted before this call.", "Without stubble, the client would have compacted here."];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const dollars = new Intl.NumberFormat("en", {
  style: "currency", currency: "USD", maximumFractionDigits: 4, trailingZeroDisplay: "stripIfInteger",
}).format;
const percent = (share) => `${Math.round(100 * share)}%`;
const cost = (value) => (inTokens ? `${number(value)} tokens` : `$${value.toFixed(value < 0.1 ? 4 : 2)}`);
let cursor = calls.length - 1, step = 0;
const x = (index) => LEFT + step * (index + 0.5);

// Round values from 0 to `highest`, at most `count` steps apart.
function ticks(highest, count) {
  const power = 10 ** Math.floor(Math.log10(highest / count));
  const size = power * [1, 2, 5, 10].find((each) => power * each * count >= highest);
  return Array.from({ length: Math.floor(highest / size) + 1 }, (_, index) => index * size);
}

// Each pair is a call's value with stubble and without. Returns the function from a value to its height.
function plot(chart, pairs, atLeast, label) {
  const floor = chart.clientHeight - BOTTOM, right = x(calls.length - 0.5);
  const highest = pairs.reduce((most, pair) => Math.max(most, ...pair), atLeast) || 1;
  const y = (value) => floor - ((floor - TOP) * value) / highest;
  const points = (side) => pairs.map((pair, index) => `${x(index).toFixed(1)} ${y(pair[side]).toFixed(1)}`).join("L");
  const numbers = ticks(calls.length, right / 90).filter((call) => call && Number.isInteger(call));
  chart.replaceChildren(
    ...ticks(highest, floor / 32).flatMap((value) => [
      svg("line", { class: "grid", x1: LEFT, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, label(value)),
    ]),
    ...numbers.map((call) => svg("text", { x: x(call - 1), y: floor + 15, "text-anchor": "middle" }, number(call))),
    svg("text", { x: chart.clientWidth, y: floor + 15, "text-anchor": "end" }, "call"),
    svg("path", { class: "area", d: `M${x(0)} ${floor}L${points(0)}V${floor}z` }),
    svg("path", { class: "series without", d: `M${points(1)}h0` }),
    svg("path", { class: "series with", d: `M${points(0)}h0` }),
    svg("line", { class: "cursor", y1: TOP, y2: floor }),
  );
  return y;
}

// Each share at which a band opens, lowest first, with the names of those bands.
function bandsOf(call) {
  const shares = [...new Set(Object.values(call.bands ?? {}))].sort((a, b) => a - b);
  return shares.map((share) => [share, Object.keys(call.bands).filter((name) => call.bands[name] === share)]);
}

// The settings can change in mid-conversation, so each run of calls gets the bands that applied to it.
function drawBands(chart, y) {
  const settings = calls.map((call) => JSON.stringify([call.budget, call.bands]));
  let first = 0, lowestFree = Infinity;
  calls.forEach((call, index) => {
    if (settings[index] === settings[index + 1]) return;
    const x1 = x(first - 0.5), x2 = x(index + 0.5), top = y(call.budget);
    first = index + 1;
    if (!call.budget) return;
    for (const share of new Set([...bandsOf(call).map(([each]) => each), 1])) {
      const level = y(share * call.budget);
      chart.prepend(
        svg("rect", { class: "band", x: x1, y: top, width: x2 - x1, height: level - top }),
        svg("line", { class: "band", x1, x2, y1: level, y2: level }),
      );
      if (first < calls.length) continue;
      lowestFree = Math.min(level + 4, lowestFree - LABEL_HEIGHT);
      chart.append(svg("text", { class: "band", x: x2 + 5, y: lowestFree }, share < 1 ? percent(share) : "budget"));
    }
  });
}

// A fall in either line that no edit explains. It is marked at the peak before it.
function drawCompactions(chart, y) {
  calls.forEach((call, index) => call.compacted.forEach((compacted, side) => {
    if (!compacted || !index) return;
    const peak = { cx: x(index - 1), cy: y(calls[index - 1].prompt[side]), r: 4 };
    chart.append(svg("circle", { class: "compaction", ...peak }, svg("title", {}, COMPACTED[side])));
  }));
}

function drawCharts() {
  const prompts = byId("prompts"), sums = [0, 0];
  step = Math.max(1, prompts.clientWidth - LEFT - RIGHT) / calls.length;
  const budget = calls.reduce((most, call) => Math.max(most, call.budget), 0);
  const y = plot(prompts, calls.map((call) => call.prompt), budget, compact);
  drawBands(prompts, y);
  drawCompactions(prompts, y);
  // Batches and cuts are few and matter most, so they are drawn last, on top.
  const layer = ([, edit]) => Object.keys(SHAPES).indexOf(edit.kind);
  const marked = [...edits.entries()].filter(([, edit]) => edit.call);
  for (const [index, edit] of marked.sort((a, b) => layer(a) - layer(b))) {
    const d = `M${x(edit.call - 1)} ${y(calls[edit.call - 1].prompt[0])}${SHAPES[edit.kind] ?? DOT}`;
    const title = svg("title", {}, `${edit.kind} at call ${edit.call}: ${edit.reason}`);
    const mark = svg("path", { class: `mark ${edit.kind}`, id: `mark-${index}`, d }, title);
    mark.classList.toggle("chosen", index === chosen);
    mark.addEventListener("click", () => reveal(index));
    prompts.append(mark);
  }
  const running = (call) => call.cost.map((value, side) => (sums[side] += value));
  const costs = calls.map(byId("running").checked ? running : (call) => call.cost);
  plot(byId("costs"), costs, 0, (value) => (inTokens ? compact(value) : dollars(value)));
  moveCursor(cursor);
}

function moveCursor(index) {
  cursor = index;
  const call = calls[index], [prompt, promptAlone] = call.prompt.map(number), [paid, paidAlone] = call.cost.map(cost);
  for (const line of document.querySelectorAll(".cursor")) filled(line, { x1: x(index), x2: x(index) }, []);
  const said = (tokens, price) => (inTokens ? `${tokens} tokens` : `${tokens} tokens, ${price}`);
  let text = `${said(prompt, paid)}. Without stubble, about ${said(promptAlone, paidAlone)}.`;
  if (call.only_reads_back) text = `${said(prompt, paid)}. It only read back what stubble had taken out.`;
  if (call.mode === "shadow") text = `${said(promptAlone, paidAlone)}. With stubble, about ${said(prompt, paid)}.`;
  text = [text, ...COMPACTED.filter((_, side) => call.compacted[side])].join(" ");
  byId("readout").replaceChildren(html("b", {}, `Call ${index + 1}: `), text);
  filled(byId("charts"), { "aria-valuenow": index + 1, "aria-valuetext": byId("readout").textContent }, []);
  const bands = bandsOf(call).map(([share, names]) => `${names.join(" and ")} from ${percent(share)}`).join(", ");
  byId("bands").textContent = call.budget
    ? `Shaded bands: where each kind of old result may be masked, in a budget of ${number(call.budget)} tokens: ${bands}.`
    : "The bands of this call were not recorded.";
}

if (calls.length) {
  new ResizeObserver(drawCharts).observe(byId("charts"));
  byId("running").addEventListener("change", drawCharts);
  onKeys(byId("charts"), { ArrowLeft: -1, ArrowRight: 1 }, () => cursor, calls.length, moveCursor);
  for (const chart of [byId("prompts"), byId("costs")]) {
    chart.addEventListener("pointermove", (event) => {
      const left = event.clientX - chart.getBoundingClientRect().left - LEFT;
      moveCursor(clamp(Math.floor(left / step), 0, calls.length - 1));
    });
  }
}
