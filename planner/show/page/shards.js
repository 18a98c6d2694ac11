// A tensor's shards as a picture: its last dimension runs across, and the others down.
const rankColour = (rank) => `hsl(${(rank * 137.508 + 210) % 360} 62% ${66 + (rank % 3) * 6}%)`;

// Where a rank's piece of a dimension starts and ends, as fractions of the dimension.
function rangeOf(size, cut, rank) {
  const units = Number(cut.halo?.size ?? size) / Number(cut.unit);  // Halos are not drawn.
  const border = (piece) => Math.floor((piece * units) / countOf(cut.axes)) / Math.max(units, 1);
  return [border(indexOf(cut.axes, rank)), border(indexOf(cut.axes, rank) + 1)];
}

// The rectangles in the unit square, each with the ranks that hold it.
function cellsOf(tensor) {
  const cells = new Map();
  const first = tensor.layout.team?.first ?? 0;
  for (let rank = first; rank < first + ranksOf(tensor); rank++) {
    const ranges = shapeOf(tensor).map((size, d) => rangeOf(size, cutsOf(tensor)[d], rank - first));
    const [left, right] = ranges.pop() ?? [0, 1];
    let top = 0;
    let height = 1;
    for (const [start, end] of ranges) {
      top += start * height;
      height *= end - start;
    }
    if (height === 0 || left === right) continue;
    const key = `${left} ${top}`;
    if (!cells.has(key)) cells.set(key, { left, top, width: right - left, height, ranks: [] });
    cells.get(key).ranks.push(rank);
  }
  return [...cells.values()];
}

// A shard that several ranks hold has a stripe for each.
function paintShards(tensor, width, height) {
  const canvas = document.createElement("canvas");
  canvas.width = 2 * width;
  canvas.height = 2 * height;
  const pen = canvas.getContext("2d");
  pen.scale(2, 2);
  pen.font = "11px system-ui, sans-serif";
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  for (const cell of cellsOf(tensor)) {
    const [x, y] = [cell.left * width, cell.top * height];
    const [w, h] = [cell.width * width, cell.height * height];
    const stripe = w / cell.ranks.length;
    cell.ranks.forEach((rank, i) => {
      pen.fillStyle = rankColour(rank);
      pen.fillRect(x + i * stripe, y, stripe, h);
    });
    pen.lineWidth = Math.min(1, w / 8, h / 8);
    pen.strokeStyle = pen.fillStyle = "#1d2430";
    pen.strokeRect(x, y, w, h);
    const label = cell.ranks.length === plan.ranks && plan.ranks > 1 ? "every rank" : `${cell.ranks}`;
    if (h >= 11 && pen.measureText(label).width < w - 2) pen.fillText(label, x + w / 2, y + h / 2);
  }
  return canvas;
}

const painted = new Map();

function shardPicture(tensor, width, height) {
  const key = JSON.stringify([tensor.shape, tensor.layout, width]);
  if (!painted.has(key)) painted.set(key, paintShards(tensor, width, height));
  const canvas = document.createElement("canvas");
  canvas.width = 2 * width;
  canvas.height = 2 * height;
  canvas.style.width = `${width}px`;
  canvas.getContext("2d").drawImage(painted.get(key), 0, 0);
  return canvas;
}
