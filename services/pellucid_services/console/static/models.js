// The catalog: list, upload, and one model's card and layers.

import { call, listModels, upload } from "./api.js";
import { card, clearProblem, count, field, h, muted, select, show, table, when } from "./dom.js";

const isVision = (model) => model.family === "FAMILY_VISION";
const size = (mb) => (mb >= 1 ? `${mb.toFixed(1)} MB` : `${(mb * 1000).toFixed(1)} kB`);

export async function modelsView(page, signal, chosen) {
  const [models, { presets }] = await Promise.all([
    listModels(signal),
    call("CatalogService/ListPresets", {}, signal),
  ]);
  const model = models.find((model) => model.reference === chosen);
  if (model) return showModel(page, model, signal);
  const rows = models.map((model) => [
    h("a", { href: `#models/${model.reference}` }, model.name),
    model.version,
    h("span", { class: "tag" }, model.kind),
    size(model.size_mb),
    when(model.create_time),
    openLink(model),
  ]);
  const list = rows.length
    ? table(["Name", "#Version", "Kind", "#Size", "Added", ""], rows)
    : muted("The catalog is empty. Add a file here, or run ", h("code", {}, "pellucid models add hf:timm/resnet18.a1_in1k"), ".");
  show(page, h("div", { class: "columns" }, card("Models", list), uploadForm(presets, signal)));
}

const openLink = (model) =>
  h("a", { href: `#${isVision(model) ? "vision" : "networks"}/${model.reference}`, "aria-label": `Open ${model.reference}` }, "Open →");

function uploadForm(presets, signal) {
  const name = h("input", { name: "name", required: true, autocomplete: "off" });
  const suggestName = () => (name.value = main.files[0]?.name.split(".")[0].replace(/[^\w-]+/g, "-") ?? "");
  const main = h("input", { name: "model", type: "file", required: true, onchange: suggestName });
  const others = h("input", { type: "file", multiple: true });
  const labels = h("input", { name: "labels", type: "file" });
  const preset = select(presets, { name: "preset" });
  preset.prepend(h("option", { value: "", selected: true }, "As the files say"));
  const button = h("button", { class: "primary" }, "Add model");

  async function onsubmit(event) {
    event.preventDefault();
    clearProblem();
    button.disabled = true;
    try {
      button.textContent = "Uploading…";
      const files = await Promise.all([...main.files, ...others.files].map((file) => upload(file, signal)));
      const card = { preset: preset.value, labels: labels.files[0] && (await upload(labels.files[0], signal)) };
      button.textContent = "Checking…";
      const added = await call("CatalogService/AddModel", { name: name.value.trim(), files, card }, signal);
      location.hash = `models/${added.name}@${added.version}`;
    } finally {
      button.disabled = false;
      button.textContent = "Add model";
    }
  }

  return card("Add a model", h("form", { onsubmit },
    field("ONNX file or network", main),
    field("Name", name),
    field("Preset: how pixels become a tensor", preset),
    field("Labels (optional)", labels),
    field("External data and configs (optional)", others),
    button));
}

async function showModel(page, model, signal) {
  const layers = card("Layers", muted("Reading the graph…"));
  const fields = model.fields.map(({ name, value, source }) => [name, value, h("span", { class: "muted" }, source)]);
  const heading = h("h1", { tabindex: -1 }, model.reference);
  show(page,
    h("div", { class: "toolbar" }, heading, h("span", { class: "tag" }, model.kind), openLink(model), h("a", { href: "#models" }, "All models")),
    h("div", { class: "columns reversed" }, card("Card", table(["Field", "Value", "From"], fields)), isVision(model) && layers));
  heading.focus();
  if (!isVision(model)) return;
  const found = await call("AnalysisService/Inspect", { model: model.reference }, signal).catch((error) => error);
  if (found instanceof Error) return layers.lastChild.replaceWith(muted(found.message));
  const rows = found.layers.map((layer) => [
    layer.name,
    layer.op,
    layer.shape.join("×"),
    layer.parameters ? count(layer.parameters) : "",
    layer.multiply_adds ? count(layer.multiply_adds) : "",
    layer.stride.join("×"),
    layer.global_context ? "all" : layer.receptive_field.join("×"),
  ]);
  layers.lastChild.replaceWith(
    muted(`${count(found.parameters)} parameters, and ${count(found.multiply_adds)} multiply-adds for an input of ${found.input_shape.join("×")}.`),
    table(["Layer", "Operator", "Output", "#Parameters", "#Multiply-adds", "#Stride", "#Field"], rows));
}
