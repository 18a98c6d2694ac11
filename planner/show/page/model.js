// The plan as rows, and the stretches of rows that repeat. The JSON leaves out what is zero.
const page = JSON.parse(document.getElementById("data").textContent);
const plan = page.plan;
const tensors = plan.tensors ?? [];

const countOf = (axes = []) => axes.reduce((count, axis) => count * axis.size, 1);
const indexOf = (axes = [], rank) =>
  axes.reduce((index, axis) => index * axis.size + (Math.floor(rank / axis.stride) % axis.size), 0);
const shapeOf = (tensor) => (tensor.shape ?? []).map(Number);
const ranksOf = (tensor) => tensor.layout.team?.size ?? plan.ranks;
const cutsOf = (tensor) => tensor.layout.dims ?? [];
const piecesText = (tensor) => `(${cutsOf(tensor).map((cut) => countOf(cut.axes))})`;
const typeText = (tensor) => `${tensor.dtype}[${shapeOf(tensor)}]`;

function scaled(amount, base, units) {
  let unit = 0;
  for (; amount >= base && unit + 1 < units.length; unit++) amount /= base;
  return `${Number(amount.toPrecision(3))} ${units[unit]}`;
}
const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
const secondsText = (seconds) => scaled(seconds * 1e6, 1000, ["\u00b5s", "ms", "s"]);

function rowOf(step) {
  const inputs = step.inputs.map((index) => tensors[index]);
  const outputs = step.outputs.map((index) => tensors[index]);
  if (step.kind === "transfer") {
    const transfer = plan.transfers[step.index ?? 0];
    const cut = `${piecesText(inputs[0])} \u2192 ${piecesText(outputs[0])}`;
    return { transfer, type: transfer.kind ?? "exchange", name: transfer.tensor, cut, inputs,
             outputs: outputs.slice(0, 1), seconds: transfer.predicted_seconds ?? 0 };
  }
  const op = plan.ops[step.index ?? 0];
  const cut = `(${op.in_strategy.map((input) => `(${input})`)})`;
  return { op, type: op.type, name: op.name, cut, inputs, outputs,
           seconds: step.kind === "view" ? 0 : op.predicted_seconds ?? 0 };
}

// A row for each operator and transfer, with the rows that feed it. Slices and copies are skipped.
function rowsOfPlan() {
  const rows = [];
  const madeBy = new Map();
  for (const step of plan.steps ?? []) {
    const sources = step.inputs.map((input) => madeBy.get(input)).filter((row) => row >= 0);
    if (step.kind === "slice" || step.kind === "copy") {
      madeBy.set(step.outputs[0], sources[0]);
      continue;
    }
    for (const output of step.outputs) madeBy.set(output, rows.length);
    rows.push({ ...rowOf(step), sources });
  }
  return rows;
}

// The repetition in keys[begin, end) that hides most rows, then those before and after it.
function findFolds(keys, begin, end) {
  const leastHidden = 8;
  let best = { hidden: leastHidden - 1 };
  for (let period = 1; 2 * period <= end - begin && end - begin - period > best.hidden; period++) {
    for (let i = begin, run = 0; i + period < end; i++) {
      run = keys[i] === keys[i + period] ? run + 1 : 0;
      const hidden = run - (run % period);
      if (hidden > best.hidden) best = { hidden, period, start: i + 1 - run };
    }
  }
  if (!best.period) return [];
  const stop = best.start + best.period + best.hidden;
  return [...findFolds(keys, begin, best.start), best, ...findFolds(keys, stop, end)];
}

function foldsOf(rows) {
  const ids = new Map();
  const keys = rows.map((row) => {
    const key = JSON.stringify([row.type, row.cut, row.outputs.map((t) => [t.shape, t.layout])]);
    if (!ids.has(key)) ids.set(key, ids.size);
    return ids.get(key);
  });
  return findFolds(keys, 0, keys.length);
}
