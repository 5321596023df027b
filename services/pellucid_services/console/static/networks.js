// A network: observe states, watch beliefs move, and ask why.

import { call, listModels } from "./api.js";
import { drawDiagram } from "./diagram.js";
import { bar, card, clearProblem, field, h, muted, percent, select, show, turns } from "./dom.js";
import { pathPanel } from "./paths.js";

export async function networksView(page, signal, chosen) {
  const models = (await listModels(signal)).filter((model) => model.family === "FAMILY_PROBABILISTIC");
  if (!models.length) return show(page, card("Networks", muted("There is no network yet. ", h("a", { href: "#models" }, "Add one."))));
  const nextTurn = turns(signal);
  const picker = select(models.map((model) => model.reference), { name: "model", onchange: open });
  if (models.some((model) => model.reference === chosen)) picker.value = chosen;
  const tools = h("div", { class: "toolbar" });
  const body = h("div");
  show(page, h("div", { class: "toolbar" }, field("Model", picker), tools), body);
  await open();

  async function open() {
    const { kind, reference } = models[picker.selectedIndex];
    clearProblem();
    show(tools);
    show(body, muted("Laying out the graph…"));
    await (kind === "network" ? explore : justDraw)(reference, body, nextTurn(), tools);
  }
}

async function justDraw(model, body, signal) {
  const { text } = await call("GraphService/DrawGraph", { model }, signal);
  const drawing = h("img", { src: `data:image/svg+xml,${encodeURIComponent(text)}`, alt: "The model's graph" });
  show(body, card("", muted("Belief bars are for discrete networks. Query this model with the CLI or the client."), h("div", { class: "scroll" }, drawing)));
}

async function explore(model, body, signal, tools) {
  const { nodes } = await call("GraphService/DescribeGraph", { model }, signal);
  const names = nodes.map((node) => node.name);
  const [nextQuery, nextWhy] = [turns(signal), turns(signal)];
  let given = new Map(); // What the bars show.
  let asked = given; // That, with any clicks not yet answered.
  let target;
  const diagram = await drawDiagram(model, nodes, { onObserve: observe, onPick: pick }, signal);
  const paths = pathPanel(model, diagram, names, signal);
  const findings = h("div", { class: "findings" });
  const why = h("div", { class: "why" }, muted("Click a variable's name to see what moves it."));
  const finder = h("input", { name: "find", list: "variables", autocomplete: "off", onchange: () => names.includes(finder.value) && goTo(finder.value) });
  show(tools, field("Find a variable", finder),
    h("datalist", { id: "variables" }, names.map((value) => h("option", { value }))),
    h("button", { "aria-label": "Zoom out", onclick: () => diagram.zoom(1 / 1.3) }, "−"),
    h("button", { "aria-label": "Zoom in", onclick: () => diagram.zoom(1.3) }, "+"),
    h("button", { onclick: diagram.fit }, "Fit"));
  show(body, h("div", { class: "columns" }, diagram.element,
    h("div", { class: "stack" }, card("Findings", findings), card("Why", why), paths.element)));
  diagram.fit();
  diagram.reveal(names[0]);
  await ask(given);

  function observe(name, state) {
    const changed = new Map(asked);
    if (asked.get(name) === state) changed.delete(name);
    else changed.set(name, state);
    return ask(changed);
  }

  async function ask(wanted) {
    const turn = nextQuery();
    asked = wanted;
    clearProblem();
    const answer = await call("QueryService/Query", { model, evidence: { given: Object.fromEntries(wanted) } }, turn)
      .finally(() => turn.aborted || (asked = given)); // An impossible finding is not kept.
    asked = given = wanted;
    diagram.showBeliefs(answer.marginals, given);
    const chip = ([name, state]) => h("button", { class: "chip", "aria-label": `Retract ${name} = ${state}`, onclick: () => observe(name, state) }, `${name} = ${state} ×`);
    show(findings, given.size
      ? [[...given].map(chip), h("button", { onclick: () => ask(new Map()) }, "Clear"), muted(`log P(evidence) = ${answer.log_evidence.toFixed(3)}`)]
      : muted("Click a state to observe it, and again to take it back."));
    await Promise.all([explain(), paths.check([...given.keys()])]);
  }

  async function goTo(name) {
    diagram.reveal(name);
    diagram.focus(name);
  }

  async function pick(name) {
    if (paths.isPicking()) return paths.pick(name);
    target = name;
    diagram.mark("target", [name]);
    await explain();
  }

  async function explain() {
    if (target === undefined) return;
    const turn = nextWhy();
    if (given.has(target)) return show(why, muted(`${target} is observed. Click another variable's name.`));
    const answer = await call("QueryService/QueryWhy", { model, target, evidence: { given: Object.fromEntries(given) }, top: 6 }, turn);
    const section = (title, kind, rows) => rows.length > 0 && [h("h3", {}, title), h("div", { class: `answers ${kind}` }, rows)];
    show(why,
      h("p", {}, h("b", {}, `${answer.target} = ${answer.state}`), `: ${percent(answer.probability)}`, given.size > 0 && `, from ${percent(answer.prior)}`),
      section("Findings, by how far each moves it", "impacts", answer.impacts.map((item) => bar(item.finding, item.shift, percent(item.shift), () => goTo(item.variable)))),
      section("Worth observing next", "next", answer.observe_next.map((item) => bar(item.variable, item.share, `${item.bits.toFixed(3)} bits`, () => goTo(item.variable)))));
  }
}
