// Whether a path between two variables is open, given the findings.

import { call } from "./api.js";
import { card, field, h, muted, show, turns } from "./dom.js";

export function pathPanel(model, diagram, names, signal) {
  const nextTurn = turns(signal);
  const ends = ["from", "to"].map((name) => h("input", { name, list: "variables", autocomplete: "off", onchange: () => check() }));
  const picking = h("button", { "aria-pressed": "false", onclick: startPicking }, "Pick two on the graph");
  const verdict = h("div", { class: "paths", "aria-live": "polite" });
  const isPicking = () => picking.ariaPressed === "true";
  let observed = [];

  function startPicking() {
    picking.ariaPressed = !isPicking();
    for (const end of ends) end.value = "";
    return check();
  }

  function pick(name) {
    ends.find((end) => !end.value || end === ends[1]).value = name;
    picking.ariaPressed = !ends[1].value;
    return check();
  }

  async function check(given = observed) {
    observed = given;
    const turn = nextTurn();
    const [first, second] = ends.map((end) => end.value);
    diagram.mark("end", [first, second]);
    diagram.showPath();
    if (![first, second].every((name) => names.includes(name))) return show(verdict, isPicking() && muted("Click two variables' names."));
    const others = given.filter((name) => name !== first && name !== second);
    const answer = await call("GraphService/CheckSeparation", { model, first: [first], second: [second], given: others, max_paths: 3 }, turn);
    diagram.showPath(answer.paths[0]);
    show(verdict,
      h("p", {}, h("span", { class: `tag ${answer.separated ? "cancelled" : "succeeded"}` }, answer.separated ? "Every path is blocked" : "A path is open")),
      answer.paths.map((path) => [h("p", {}, path.text), muted(path.reason)]));
  }

  const element = card("Is a path open?", h("div", { class: "pair" }, field("From", ends[0]), field("To", ends[1])), picking, verdict);
  return { element, isPicking, pick, check };
}
