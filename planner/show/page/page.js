// Draws the page. Names from the model only ever become text nodes and attribute values.
const rowHeight = 28;
const rows = rowsOfPlan();
const folds = foldsOf(rows);
const slowest = rows.reduce((most, row) => Math.max(most, row.seconds), 1e-12);
const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

function make(tag, attributes = {}, ...children) {
  const drawing = ["svg", "path", "rect", "circle", "title"].includes(tag);
  const element = drawing ? document.createElementNS("http://www.w3.org/2000/svg", tag)
                          : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function rankChart(heading, field, text) {
  const values = page.ranks.map((rank) => rank[field] ?? 0);
  const most = values.reduce((a, b) => Math.max(a, b));
  const least = values.reduce((a, b) => Math.min(a, b));
  const chart = make("svg", { viewBox: `0 0 ${values.length} 1`, preserveAspectRatio: "none" });
  values.forEach((value, rank) => {
    const height = most > 0 ? value / most : 0;
    chart.append(make("rect", { x: rank + 0.05, y: 1 - height, width: 0.9, height, fill: rankColour(rank) },
                      make("title", {}, `rank ${rank}: ${text(value)}`)));
  });
  const range = text(least) === text(most) ? `${text(most)} each` : `${text(least)} to ${text(most)}`;
  return make("div", {}, make("h2", {}, heading), chart,
              make("p", { class: "faint" }, `Ranks 0 to ${values.length - 1}: ${range}`));
}

function tensorDetails(role, tensor) {
  const terms = countOf(tensor.layout.partial);
  const partial = terms > 1 ? `, partial ${tensor.layout.reduction ?? "sum"} of ${terms}` : "";
  const flat = shapeOf(tensor).length < 2;
  return [make("h3", {}, `${tensor.storage === "constant" ? "Weight" : role} ${tensor.name}`),
          make("p", { class: "faint" }, `${typeText(tensor)} cut ${piecesText(tensor)}${partial}`),
          shardPicture(tensor, 320, flat ? 28 : 128)];
}

function groupsText(transfer) {
  const size = countOf(transfer.group_axes);
  if (transfer.kind === "send") return `to stage ${transfer.stage ?? 0}`;
  return `${plan.stages[transfer.stage ?? 0].ranks.length / size} of ${size} ranks`;
}

function fusionText(op) {
  const others = plan.ops.filter((other) => op.fusion && other.fusion === op.fusion && other !== op);
  return others.length ? ` Fused with ${others.map((other) => other.type).join(", ")}.` : "";
}

function showDetails(row, element) {
  document.querySelector(".selected")?.classList.remove("selected");
  element?.classList.add("selected");
  const facts = row.op
    ? `${plan.pipeline ? `Stage ${row.op.stage ?? 0}. ` : ""}Strategy ${row.cut}${row.op.pinned ? ", pinned" : ""}. Device matrix ` +
      `[${row.op.device_matrix ?? []}], repeat ${row.op.repeat}.${fusionText(row.op)}`
    : `Moves ${bytesText(Number(row.transfer.bytes))}. Groups: ${groupsText(row.transfer)}.`;
  byId("details").replaceChildren(
    make("h2", {}, `${row.type} ${row.name}`),
    make("p", {}, `${facts} Predicted ${secondsText(row.seconds)}.`),
    ...row.inputs.flatMap((tensor) => tensorDetails(row.op ? "Input" : "From", tensor)),
    ...row.outputs.flatMap((tensor) => tensorDetails(row.op ? "Output" : "To", tensor)),
    make("p", { class: "faint" }, "The last dimension runs across, and the others down. " +
         "Numbers and colours are ranks; a shard that several hold has a stripe for each."));
}

function rowElement(row) {
  const element = make(
    "button", { class: row.op ? "row" : "row transfer", title: row.name },
    make("span", {}, row.type), make("span", {}, row.name),
    make("span", {}, row.cut + (row.op?.repeat > 1 ? ` \u00d7${row.op.repeat}` : "")),
    shardPicture(row.outputs[0], 48, 20),
    make("span", { class: "time", style: `--share: ${(100 * row.seconds) / slowest}%` },
         row.seconds > 0 ? secondsText(row.seconds) : "view"));
  element.addEventListener("click", () => showDetails(row, element));
  return element;
}

function foldElement(fold) {
  const first = fold.start + fold.period;
  const seconds = sum(rows.slice(first, first + fold.hidden).map((row) => row.seconds));
  const element = make(
    "button", { class: "row fold", "aria-expanded": Boolean(fold.open) },
    `${fold.open ? "\u25be" : "\u25b8"} The ${fold.period} rows above, ` +
    `${fold.hidden / fold.period} more times: ${secondsText(seconds)}`);
  element.addEventListener("click", () => {
    fold.open = !fold.open;
    drawGraph();
  });
  return element;
}

// Each result runs down a lane of its own, from its row to the last row that reads it.
function edgesOf(lineOf, lines) {
  const laneWidth = 9;
  const readers = Array.from({ length: lines }, () => new Set());
  rows.forEach((row, r) => {
    for (const source of row.sources) {
      if (lineOf[source] < lineOf[r]) readers[lineOf[source]].add(lineOf[r]);
    }
  });
  const busyUntil = [];
  const y = (line) => (line + 0.5) * rowHeight;
  const lanes = readers.map((targets, line) => {
    const free = busyUntil.findIndex((until) => until <= line);
    const lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = Math.max(line, ...targets);
    return lane;
  });
  const x = (line) => (Math.min(lanes[line], 24) + 1) * laneWidth;
  const width = (Math.min(busyUntil.length, 25) + 1.5) * laneWidth;
  const drawing = make("svg", { width, height: lines * rowHeight });
  readers.forEach((targets, line) => {
    for (const target of targets) {
      const d = `M${x(line)} ${y(line)}V${y(target) - 12}Q${x(line)} ${y(target)} ${x(target)} ${y(target)}`;
      drawing.prepend(make("path", { d, stroke: "#98a2b3" }));
    }
    drawing.append(make("circle", { cx: x(line), cy: y(line), r: 3, fill: "#1d2430" }));
  });
  byId("graph").style.setProperty("--gutter", `${width}px`);
  return drawing;
}

function drawGraph() {
  const elements = [];
  const lineOf = [];
  const foldAt = new Map(folds.map((fold) => [fold.start + fold.period, fold]));
  while (lineOf.length < rows.length) {
    const fold = foldAt.get(lineOf.length);
    if (fold) elements.push(foldElement(fold));
    if (fold && !fold.open) {
      for (let i = 0; i < fold.hidden; i++) lineOf.push(elements.length - 1);
    } else {
      lineOf.push(elements.push(rowElement(rows[lineOf.length])) - 1);
    }
  }
  byId("graph").replaceChildren(...elements, edgesOf(lineOf, elements.length));
}

function drawMatches(query) {
  const shown = 200;
  const matches = rows.filter((row) => `${row.type} ${row.name}`.toLowerCase().includes(query));
  const note = `${matches.length} found${matches.length > shown ? `; the first ${shown} are shown` : ""}`;
  byId("graph").style.setProperty("--gutter", "6px");
  byId("graph").replaceChildren(make("p", { class: "faint" }, note), ...matches.slice(0, shown).map(rowElement));
}

// Transfers that are alike share a line.
function drawTransfers() {
  const alike = new Map();
  for (const row of rows.filter((row) => row.transfer)) {
    const key = JSON.stringify([row.type, typeText(row.inputs[0]), row.cut, groupsText(row.transfer)]);
    if (!alike.has(key)) alike.set(key, []);
    alike.get(key).push(row);
  }
  const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const header = ["Kind", "Tensor", "Cut", "Groups", "Count", "Bytes", "Time"];
  byId("transfers").append(alike.size ? line("th", header) : line("td", ["None: no byte moves."]));
  for (const [key, same] of alike) {
    byId("transfers").append(line("td", [
      ...JSON.parse(key), `${same.length}`, bytesText(sum(same.map((row) => Number(row.transfer.bytes)))),
      secondsText(sum(same.map((row) => row.seconds)))]));
  }
}

// A lane for each stage, with a bar for each call. The gaps are its idle time.
function drawStages() {
  const shades = { forward: 72, backward: 52, closing: 32 };
  byId("stages").append(make("h2", {}, "Stages"));
  plan.stages.forEach((stage, index) => {
    const lane = make("svg", { viewBox: `0 0 1 1`, preserveAspectRatio: "none" });
    for (const call of (stage.calls ?? []).filter((call) => !(call.part < 0))) {
      const kind = plan.pipeline.parts[call.part ?? 0].kind ?? "forward";
      const [start, end] = [call.predicted_start ?? 0, call.predicted_end ?? 0];
      const batch = call.micro_batch ?? 0;
      lane.append(make("rect", { x: start / plan.predicted_seconds, y: 0, height: 1,
                                 width: (end - start) / plan.predicted_seconds,
                                 fill: `hsl(${(batch * 47 + 210) % 360} 55% ${shades[kind]}%)` },
                       make("title", {}, `${kind}, micro-batch ${batch}: ${secondsText(end - start)}`)));
    }
    const ranks = `ranks ${stage.ranks[0]} to ${stage.ranks.at(-1)}`;
    const facts = `Stage ${index}, ${ranks}: ${(stage.ops ?? []).length} operators, ` +
      `${bytesText(Number(stage.peak_memory_bytes ?? 0))}, works ` +
      `${secondsText(stage.predicted_seconds ?? 0)}, idle ${secondsText(stage.idle_seconds ?? 0)}`;
    byId("stages").append(make("p", { class: "faint" }, facts), lane);
  });
}

document.title = `${page.title}: Partita plan`;
byId("title").append(page.title);
byId("summary").append(page.summary);
byId("warnings").append(...(plan.warnings ?? []).map((warning) => make("li", {}, warning)));
byId("ranks").append(rankChart("Time in kernels", "kernel_seconds", secondsText),
                     rankChart("Memory", "memory_bytes", bytesText),
                     rankChart("Bytes received", "received_bytes", bytesText));
byId("find").addEventListener("input", ({ target }) =>
  target.value ? drawMatches(target.value.toLowerCase()) : drawGraph());
if (plan.pipeline) drawStages();
drawGraph();
drawTransfers();
if (rows.length > 0) showDetails(rows.find((row) => row.seconds === slowest) ?? rows[0]);
