// A network's graph, with a belief bar for each state.

import { call } from "./api.js";
import { h, percent, svg } from "./dom.js";

const WIDTH = 150;
const TITLE = 24;
const ROW = 17;
const LEGIBLE = 0.7;
const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export async function drawDiagram(model, nodes, { onObserve, onPick }, signal) {
  const sizes = nodes.map(({ name, states }) => ({ name, width: WIDTH, height: TITLE + ROW * states.length + 5 }));
  const layout = await call("GraphService/LayOutGraph", { model, sizes }, signal);
  const boxes = new Map(layout.nodes.map((box) => [box.name, box]));
  const drawn = new Map(nodes.map((node) => [node.name, drawNode(node, boxes.get(node.name), onObserve, onPick)]));
  const arrows = layout.routes.map((route) => ({ ...route, path: svg("path", { class: "arrow", d: curve(route) }) }));
  const head = svg("marker", { id: "head", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 9, markerHeight: 9, markerUnits: "userSpaceOnUse", orient: "auto" },
    svg("path", { d: "M0 0 8 4 0 8z" }));
  const canvas = svg("svg", { viewBox: `0 0 ${layout.width} ${layout.height}`, onkeydown },
    head, arrows.map((arrow) => arrow.path), [...drawn.values()].map((node) => node.group));
  const element = h("div", { class: "diagram" }, canvas);
  const fitting = () => Math.min((element.clientWidth - 4) / layout.width, (element.clientHeight - 4) / layout.height, 1.3);
  let scale = 1;

  function zoomTo(wanted) {
    const centre = ["Left", "Top"].map((side, axis) => (element[`scroll${side}`] + element[axis ? "clientHeight" : "clientWidth"] / 2) / scale);
    scale = Math.min(Math.max(wanted, fitting()), 2.5);
    canvas.setAttribute("width", layout.width * scale);
    canvas.setAttribute("height", layout.height * scale);
    element.scrollTo(centre[0] * scale - element.clientWidth / 2, centre[1] * scale - element.clientHeight / 2);
  }

  return {
    element,
    zoom: (factor) => zoomTo(scale * factor),
    fit: () => zoomTo(fitting()),
    reveal(name) {
      zoomTo(Math.max(scale, fitting(), LEGIBLE));
      const { x, y } = boxes.get(name);
      element.scrollTo(x * scale - element.clientWidth / 2, y * scale - element.clientHeight / 2);
    },
    focus: (name) => drawn.get(name).title.focus({ preventScroll: true }),
    showBeliefs(marginals, given) {
      const beliefs = new Map(marginals.map((marginal) => [marginal.variable, marginal.probabilities]));
      for (const [name, node] of drawn) node.update(beliefs.get(name), given.get(name));
    },
    mark(kind, names) {
      for (const [name, node] of drawn) node.group.classList.toggle(kind, names.includes(name));
    },
    showPath({ nodes: names = [], open } = {}) {
      for (const { parent, child, path } of arrows) {
        const along = names.includes(parent) && names.includes(child) && Math.abs(names.indexOf(parent) - names.indexOf(child)) === 1;
        path.setAttribute("class", along ? `arrow ${open ? "open" : "blocked"}` : "arrow");
      }
    },
  };
}

/** Tab goes from node to node, and the up and down arrows go through a node's states. */
function onkeydown(event) {
  const next = { ArrowDown: event.target.nextSibling, ArrowUp: event.target.previousSibling }[event.key];
  if (next !== undefined || event.key === " " || event.key === "Enter") event.preventDefault();
  if (next?.role === "button") next.focus();
  if (event.key === " " || event.key === "Enter") event.target.dispatchEvent(new MouseEvent("click"));
}

function curve({ x, y }) {
  const steps = x.slice(1).map((to, at) => {
    const middle = (y[at] + y[at + 1]) / 2;
    return `C${x[at]} ${middle} ${to} ${middle} ${to} ${y[at + 1]}`;
  });
  return `M${x[0]} ${y[0]}${steps.join("")}`;
}

function drawNode({ name, states }, box, onObserve, onPick) {
  const title = svg("g", { class: "title", role: "button", tabindex: 0, onclick: () => onPick(name) },
    svg("title", {}, name), svg("rect", { width: WIDTH, height: TITLE, rx: 7 }), svg("text", { x: 8, y: 16 }, clip(name, 18)));
  const rows = states.map((state, at) => {
    const fill = svg("rect", { class: "belief", x: 5, width: 0, height: ROW - 2, rx: 3 });
    const figure = svg("text", { class: "figure", x: WIDTH - 9, y: 11.5 });
    const group = svg("g", { class: "state", role: "button", tabindex: -1, "data-state": state, transform: `translate(0 ${TITLE + ROW * at + 1})`, onclick: () => onObserve(name, state) },
      svg("title", {}, `${name} = ${state}`), svg("rect", { class: "track", x: 5, width: WIDTH - 10, height: ROW - 2, rx: 3 }),
      fill, svg("text", { x: 9, y: 11.5 }, clip(state, 13)), figure);
    return { state, group, fill, figure };
  });
  const group = svg("g", { class: "node", "data-node": name, transform: `translate(${box.x - WIDTH / 2} ${box.y - box.height / 2})` },
    svg("rect", { class: "frame", width: WIDTH, height: box.height, rx: 7 }), title, rows.map((row) => row.group));

  function update(probabilities, observed) {
    group.classList.toggle("observed", observed !== undefined);
    for (const [at, row] of rows.entries()) {
      const belief = probabilities?.[at] ?? Number(row.state === observed);
      if (percent(belief) === row.figure.textContent && row.group.ariaPressed === `${row.state === observed}`) continue;
      row.fill.setAttribute("width", belief * (WIDTH - 10));
      row.figure.textContent = percent(belief);
      row.group.ariaPressed = row.state === observed;
      row.group.ariaLabel = `${name} = ${row.state}: ${percent(belief)}`;
    }
  }
  return { group, title, update };
}
