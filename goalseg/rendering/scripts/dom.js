// Building elements and spelling figures. Whatever came from a log enters the page as a text node.

const byId = (id) => document.getElementById(id);
const SVG_TAGS = ["svg", "rect"];

// `selector` is a tag with any classes, such as "td.number". Children that are null or false are left out.
function make(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, ...children);
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 1 });
const count = (value, noun) => `${number(value)} ${value === 1 ? noun : noun.replace(/y$/, "ie") + "s"}`;
const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const moment = (time) => time.slice(0, 19).replace("T", " ");
const amount = (value) => (value < 100 ? String(Number(value.toPrecision(3))) : number(value));
const dotted = (...facts) => facts.filter(Boolean).join(" · ");
const empty = (why) => make("p.empty", {}, why);

function duration(ms) {
  const [unit, size] = [["h", 3.6e6], ["min", 6e4], ["s", 1e3]].find(([, least]) => ms >= least) ?? ["ms", 1];
  return ms > 0 && ms < 0.05 ? "<0.1 ms" : `${(ms / size).toFixed(1).replace(/\B(?=(\d{3})+\.)/g, ",")} ${unit}`;
}

function sparkline(values) {
  const top = Math.max(...values);
  const bar = (value, at) => {
    const height = Math.max((20 * value) / top, 1.5);
    return value > 0 && make("rect", { x: 5 * at, y: 20 - height, width: 4.3, height });
  };
  const frame = { viewBox: `0 0 ${5 * values.length} 20`, preserveAspectRatio: "none", "aria-hidden": true };
  return make("svg.spark", frame, values.map(bar));
}

// The line under a list that shows only its first `shown` entries.
function more(shown, total, show) {
  const button = make("button.link", { click: () => show(shown * 4) }, "Show more");
  return shown < total && make("p.more.note", {}, `Showing ${number(shown)} of ${number(total)}. `, button);
}
