// A photo, a model's answer, and why.

import { call, listModels, upload } from "./api.js";
import { attackPanel } from "./attack.js";
import { answerers } from "./answers.js";
import { card, clearProblem, field, h, muted, select, show, turns } from "./dom.js";
import { whyPanel } from "./why.js";

let photo; // Kept while the user looks at other views.

export async function visionView(page, signal, chosen) {
  const models = (await listModels(signal)).filter((model) => Object.hasOwn(answerers, model.kind) && model.family === "FAMILY_VISION");
  if (!models.length) return show(page, card("Vision", muted("There is no vision model yet. ", h("a", { href: "#models" }, "Add one."))));
  const { methods } = await call("ExplainService/ListExplanationMethods", {}, signal);
  const nextTurn = turns(signal);
  const picker = select(models.map((model) => model.reference), { name: "model", onchange: answer });
  if (models.some((model) => model.reference === chosen)) picker.value = chosen;
  const chooser = h("input", { name: "photo", type: "file", onchange: () => take(chooser.files[0]) });
  const results = h("div", { class: "stack" }, h("div", { class: "drop" }, "Drop a photo here, or choose one above."));
  show(page, h("div", { class: "stack", ondrop, ondragover: (event) => event.preventDefault() },
    h("div", { class: "toolbar" }, field("Model", picker), field("Photo", chooser)), results));
  await answer();

  function ondrop(event) {
    event.preventDefault();
    return take(event.dataTransfer.files[0]);
  }

  async function take(file) {
    if (!file) return;
    if (photo) URL.revokeObjectURL(photo.url);
    photo = { file, url: URL.createObjectURL(file) };
    await answer();
  }

  async function answer() {
    if (!photo) return;
    const turn = nextTurn();
    clearProblem();
    const { kind, reference: model } = models[picker.selectedIndex];
    const waiting = h("div", { class: "drop" }, "Working…");
    show(results, waiting);
    try {
      const subject = { model, image: await upload(photo.file, turn), url: photo.url, signal: turn };
      const why = whyPanel(subject, methods);
      const { layer, list } = await answerers[kind](subject, why.explain);
      const stage = h("div", { class: "stage" }, h("img", { src: photo.url, alt: photo.file.name }), layer);
      show(results,
        h("div", { class: "columns" }, card("", stage), card("Answer", list, muted("Pick one to see why."))),
        why.element,
        kind === "classify" && attackPanel(subject));
    } finally {
      waiting.textContent = "Drop another photo, or pick another model.";
    }
  }
}
