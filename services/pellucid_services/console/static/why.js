// One answer explained by several methods, side by side.

import { call, runJob } from "./api.js";
import { card, field, h, muted, picture, show, turns } from "./dom.js";

const SIDE = 900;

export function whyPanel({ model, image, url, signal }, methods) {
  const nextTurn = turns(signal);
  const boxes = methods.map((method) => h("input", { type: "checkbox", value: method, onchange: draw }));
  const maps = h("div", { class: "maps" });
  const oninput = () => maps.style.setProperty("--opacity", opacity.value);
  const opacity = h("input", { name: "opacity", type: "range", min: 0, max: 1, step: 0.05, value: 1, oninput });
  const chips = h("fieldset", { class: "chips" }, h("legend", {}, "Methods"), boxes.map((box) => h("label", {}, box, box.value)));
  const element = card("Why", h("div", { class: "toolbar" }, chips, field("Opacity", opacity)), maps);
  element.hidden = true;
  let target, turn, figures;

  function explain(picked, label) {
    [target, turn, figures] = [picked, nextTurn(), new Map()];
    element.firstChild.textContent = `Why “${label}”`;
    element.hidden = false;
    draw();
    element.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  function draw() {
    const chosen = boxes.filter((box) => box.checked).map((box) => box.value);
    if (!chosen.length) chosen.push(""); // The service picks the method that suits the task.
    for (const method of chosen) if (!figures.has(method)) figures.set(method, figure(method));
    show(maps, chosen.map((method) => figures.get(method)));
  }

  function figure(method) {
    const stage = h("div", { class: "stage busy" }, h("img", { src: url, alt: "" }));
    const remark = muted("Working…");
    const caption = h("b", {}, method);
    const element = h("figure", {}, stage, h("figcaption", {}, caption, remark));
    overlay(method, target, turn)
      .then(({ drawn, about }) => {
        if (!method) {
          boxes.find((box) => box.value === about.method).checked = true;
          figures.delete("");
          figures.set(about.method, element);
          draw();
        }
        caption.textContent = about.method;
        stage.append(picture(drawn, `The ${about.method} map`, { class: "layer" }));
        remark.textContent = about.empty ? "The map is empty." : about.layer;
      })
      .catch((error) => (remark.textContent = error.message))
      .finally(() => stage.classList.remove("busy"));
    return element;
  }

  async function overlay(method, target, turn) {
    const { images } = await runJob("ExplainService/Explain", { model, images: [image], method, targets: [target] }, turn);
    const drawing = await call("ExplainService/DrawExplanations", { images, max_side: SIDE, format: "jpeg" }, turn);
    return { drawn: drawing.picture, about: images[0].explanations[0] };
  }

  return { element, explain };
}
