// Each task's answer, as a list and a layer over the photo. Picking a part of either explains it.

import { call } from "./api.js";
import { bar, bytesOf, h, muted, percent, picture } from "./dom.js";

const MAX_BOXES = 40;

function choices(items, explain) {
  const rows = items.map(({ label, value }, at) => bar(label, value, percent(value), () => pick(at)));
  const marks = [];
  function pick(at) {
    for (const group of [rows, marks]) group.forEach((element, other) => (element.ariaPressed = other === at));
    return explain(items[at].target, items[at].label);
  }
  return { list: rows.length ? h("div", { class: "answers" }, rows) : muted("Nothing was found."), marks, pick };
}

async function classify({ model, image, signal }, explain) {
  const { predictions } = await call("VisionService/Classify", { model, image }, signal);
  return choices(predictions.map((p) => ({ label: p.label, value: p.probability, target: { label: `${p.index}` } })), explain);
}

async function detect({ model, image, signal }, explain) {
  const { detections, width, height } = await call("VisionService/Detect", { model, image, options: { limit: MAX_BOXES } }, signal);
  const { list, marks, pick } = choices(detections.map((found, box) => ({ label: found.label, value: found.score, target: { box } })), explain);
  for (const [at, { label, box }] of detections.entries()) {
    const mark = h("button", { class: "box", tabindex: -1, onclick: () => pick(at) }, h("span", {}, label));
    const [across, down] = [(box.x2 - box.x1) / width, (box.y2 - box.y1) / height];
    Object.assign(mark.style, {
      left: `${(100 * box.x1) / width}%`,
      top: `${(100 * box.y1) / height}%`,
      width: `${100 * across}%`,
      height: `${100 * down}%`,
      zIndex: Math.round(1000 * (1 - across * down)), // A small box stays reachable inside a large one.
    });
    marks.push(mark);
  }
  return { list, layer: marks };
}

async function segment({ model, image, signal }, explain) {
  const found = await call("VisionService/Segment", { model, image, options: { overlay_suffix: ".jpg" } }, signal);
  const { list, pick } = choices(found.areas.map((area) => ({ label: area.label, value: area.fraction, target: { label: `${area.index}` } })), explain);
  async function onclick({ offsetX, offsetY, target }) {
    const index = await classAt(found.mask, offsetX / target.width, offsetY / target.height);
    const at = found.areas.findIndex((area) => area.index === index);
    if (at >= 0) await pick(at);
  }
  return { list, layer: picture(found.overlay, "The mask on the photo", { class: "layer mask", onclick }) };
}

/** A canvas gives a pixel's colour, and the mask's palette says which class has that colour. */
async function classAt(mask, across, down) {
  const png = bytesOf(mask);
  const bitmap = await createImageBitmap(new Blob([png]));
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  canvas.drawImage(bitmap, -Math.floor(across * bitmap.width), -Math.floor(down * bitmap.height));
  const colour = canvas.getImageData(0, 0, 1, 1).data.slice(0, 3);
  const palette = atob(mask).indexOf("PLTE") + 4;
  const matches = (index) => colour.every((level, channel) => level === png[palette + 3 * index + channel]);
  return [...Array(256).keys()].find(matches);
}

export const answerers = { classify, detect, segment };
