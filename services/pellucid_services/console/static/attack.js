// How small a change to the photo changes the answer.

import { runJob } from "./api.js";
import { bar, card, field, h, muted, percent, picture, select, show, turns } from "./dom.js";

export function attackPanel({ model, image, signal }) {
  const nextTurn = turns(signal);
  const levels = h("output", {}, "0");
  const oninput = () => (levels.value = epsilon.value);
  const epsilon = h("input", { name: "epsilon", type: "range", min: 0, max: 16, value: 0, oninput, onchange: attack });
  const method = select(["fgsm", "pgd"], { onchange: attack });
  const result = h("div", { class: "maps", "aria-live": "polite" }, muted("Slide epsilon to change each pixel by up to that many levels of 255."));

  async function attack() {
    const turn = nextTurn();
    result.classList.add("busy");
    const request = { model, image, method: method.value, epsilon: epsilon.valueAsNumber };
    const { png, before, after, succeeded } = await runJob("AttackService/Attack", request, turn)
      .finally(() => turn.aborted || result.classList.remove("busy"));
    show(result,
      h("div", { class: "stage" }, picture(png, "The changed photo")),
      h("div", { class: "answers" },
        h("p", {}, h("span", { class: `verdict tag ${succeeded ? "failed" : "succeeded"}` }, succeeded ? "The answer flipped" : "The answer held")),
        muted("Before"), bar(before.label, before.probability, percent(before.probability)),
        muted("After"), bar(after.label, after.probability, percent(after.probability))));
  }

  const slider = h("label", {}, h("span", {}, "Epsilon: ", levels), epsilon);
  epsilon.ariaLabel = "Epsilon";
  return card("Attack", h("div", { class: "toolbar" }, slider, field("Method", method)), result);
}
