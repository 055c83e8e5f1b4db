// Names only ever reach the page as text nodes and properties, never as markup.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Fills a section's grid a few at a time. Returns the function that shows a new list.
function pager(section, step, draw) {
  const grid = section.querySelector(".grid"), more = section.querySelector(".more");
  let items = [];
  more.onclick = () => {
    grid.append(...items.slice(grid.children.length, grid.children.length + step).map(draw));
    more.hidden = grid.children.length >= items.length;
  };
  return (list) => {
    items = list;
    grid.replaceChildren();
    more.onclick();
  };
}

function axis(values, from, to) {
  let low = values.reduce((a, b) => Math.min(a, b)), high = values.reduce((a, b) => Math.max(a, b));
  if (low === high) [low, high] = [low - (Math.abs(low) || 1) / 10, high + (Math.abs(high) || 1) / 10];
  const rough = (high - low) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step), last = Math.ceil(high / step);
  return {
    ticks: Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step),
    at: (value) => from + ((to - from) * (value / step - first)) / (last - first),
  };
}

function curves(section, charts) {
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 }).format;
  const names = [...new Set(charts.flatMap((chart) => chart.lines.map(([name]) => name)))];
  if (names.length > 1) {
    const keys = names.map((name, index) => element("span", {}, element("i", { className: `c${index % 8}` }), name));
    section.querySelector(".legend").append(...keys);
  }
  for (const { title, lines } of charts) {
    const all = lines.flatMap(([, points]) => points);
    const x = axis([0, ...all.map((point) => point[0])], 44, 344), y = axis(all.map((point) => point[1]), 160, 8);
    const plot = shape("svg", { viewBox: "0 0 360 180", role: "img", "aria-label": title });
    for (const tick of y.ticks) {
      plot.append(shape("line", { x1: 44, x2: 344, y1: y.at(tick), y2: y.at(tick) }));
      plot.append(shape("text", { x: 39, y: y.at(tick) + 3, "text-anchor": "end" }, short(tick)));
    }
    for (const tick of x.ticks) plot.append(shape("text", { x: x.at(tick), y: 175, "text-anchor": "middle" }, short(tick)));
    for (const [name, points] of lines) {
      const colour = `var(--c${names.indexOf(name) % 8})`, placed = points.map(([a, b]) => [x.at(a), y.at(b)]);
      plot.append(shape("polyline", { points: placed.join(" "), stroke: colour }, shape("title", {}, name)));
      if (points.length > 30) continue;
      placed.forEach(([cx, cy], index) => {
        const tip = shape("title", {}, `${name} ${points[index][1]} after ${short(points[index][0])}`);
        plot.append(shape("circle", { cx, cy, r: 2.6, fill: colour }, tip));
      });
    }
    section.querySelector(".grid").append(element("figure", {}, element("h3", {}, title), plot));
  }
}

const UNKNOWN = 255;
const RAMPS = {
  difficulty: [[252, 246, 214], [250, 180, 98], [222, 84, 74], [128, 36, 112], [28, 16, 60]],
  sampling: [[33, 88, 160], [140, 184, 220], [244, 244, 242], [242, 160, 110], [170, 40, 40]],
};

function paint(canvas, layer, width, height, levelAt) {
  const image = new ImageData(width, height), ramp = RAMPS[layer];
  for (let pixel = 0; pixel < width * height; pixel++) {
    const level = levelAt(pixel % width, height - 1 - Math.floor(pixel / width));
    const place = (level / UNKNOWN) * (ramp.length - 1), stop = Math.floor(place);
    const mixed = (value, channel) => value + (ramp[stop + 1][channel] - value) * (place - stop);
    image.data.set(level === UNKNOWN ? [128, 128, 128, 60] : [...ramp[stop].map(mixed), 255], 4 * pixel);
  }
  // The option keeps a canvas off the GPU, which hundreds of tiny ones would only burden.
  Object.assign(canvas, { width, height }).getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
}

function maps(section, { names, columns, rows, rounds, octaves }) {
  const layers = Object.keys(RAMPS), [slider, search] = section.querySelectorAll("input");
  for (const round of rounds) for (const layer of layers) round[layer] = atob(round[layer]);
  section.querySelectorAll(".key").forEach((key, index) => paint(key, layers[index], UNKNOWN, 1, (x) => x));
  const level = (layer, index, x, y) =>
    rounds[slider.value][layer].charCodeAt((index * columns.length + x) * rows.length + y);
  const meaning = {
    difficulty: (share) => share.toFixed(2),
    sampling: (share) => `${(2 ** ((2 * share - 1) * octaves)).toFixed(2)} × even`,
  };
  const map = (layer, index) => {
    const canvas = element("canvas");
    canvas.repaint = () => paint(canvas, layer, columns.length, rows.length, (x, y) => level(layer, index, x, y));
    canvas.onmousemove = ({ offsetX, offsetY }) => {
      const cell = (share, count) => Math.max(0, Math.min(count - 1, Math.floor(share * count)));
      const x = cell(offsetX / canvas.clientWidth, columns.length), y = cell(1 - offsetY / canvas.clientHeight, rows.length);
      const found = level(layer, index, x, y);
      canvas.title = `${columns[x]}, ${rows[y]}: ${found === UNKNOWN ? "unknown" : meaning[layer](found / (UNKNOWN - 1))}`;
    };
    canvas.repaint();
    return canvas;
  };
  const ends = (className, ...texts) => element("div", { className }, ...texts.map((text) => element("span", {}, text)));
  const show = pager(section, 12, (index) => {
    const under = layers.map((layer) => ends("ends", columns[0], layer, columns.at(-1)));
    const parts = [ends("ends up", rows[0], rows.at(-1)), ...layers.map((layer) => map(layer, index)), element("span")];
    return element("figure", {}, element("h3", {}, names[index]), element("div", { className: "both" }, ...parts, ...under));
  });
  if (names.length === 1) section.style.setProperty("--cell", "900px");
  Object.assign(slider, { max: rounds.length - 1, value: rounds.length - 1, disabled: rounds.length === 1 });
  slider.oninput = () => {
    section.querySelector("output").value = rounds[slider.value].name;
    section.querySelectorAll(".grid canvas").forEach((canvas) => canvas.repaint());
  };
  search.oninput = () =>
    show([...names.keys()].filter((index) => names[index].toLowerCase().includes(search.value.toLowerCase())));
  slider.oninput();
  search.oninput();
}
