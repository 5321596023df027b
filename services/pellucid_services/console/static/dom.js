// Building the page. Text always goes in as text, never as markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), reporting(value));
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return show(element, children);
}

export const h = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function show(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const problem = document.querySelector("#problem");
export const clearProblem = () => (problem.hidden = true);
problem.querySelector("button").addEventListener("click", clearProblem);

/** Wraps an action so that its failure is shown in words. */
export const reporting = (action) => async (...values) => {
  try {
    return await action(...values);
  } catch (error) {
    if (error.name === "AbortError") return;
    problem.querySelector("p").textContent = error.message;
    problem.hidden = false;
  }
};

/** Gives a signal for each turn, and aborts the turn before, so that no stale answer is shown. */
export function turns(parent) {
  let current;
  return () => {
    current?.abort();
    current = new AbortController();
    return AbortSignal.any([parent, current.signal]);
  };
}

export const card = (title, ...children) =>
  h("section", { class: "card" }, title && h("h2", {}, title), children);

export const field = (label, control) => h("label", {}, label, control);

export const muted = (...children) => h("p", { class: "muted" }, children);

export const select = (values, attributes = {}) =>
  h("select", attributes, values.map((value) => h("option", { value }, value)));

/** A column whose name starts with # holds numbers. */
export function table(columns, rows) {
  const kind = (at) => (columns[at].startsWith("#") ? "number" : null);
  const head = columns.map((name, at) => h("th", { class: kind(at) }, name.replace("#", "")));
  const body = rows.map((row) => h("tr", {}, row.map((cell, at) => h("td", { class: kind(at) }, cell))));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
  return h("div", { class: "scroll", tabindex: 0 }, whole);
}

/** A row with a bar behind it, which is a button if it has an action. */
export function bar(label, fraction, figure, onclick) {
  const attributes = onclick ? { type: "button", onclick } : {};
  const row = h(onclick ? "button" : "div", { class: "bar", title: label, ...attributes },
    h("span", {}, label), h("b", {}, figure));
  row.style.setProperty("--fraction", fraction);
  return row;
}

export const percent = (value) =>
  value > 0 && value < 0.0005 ? "<0.1%" : `${(100 * value).toFixed(1)}%`;

export const count = (value) =>
  value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

export const when = (time) =>
  new Date(time).toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });

export const bytesOf = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

export const picture = (base64, alt, attributes = {}) =>
  h("img", { src: `data:image/png;base64,${base64}`, alt, ...attributes });

export function save(name, data) {
  const href = URL.createObjectURL(new Blob([data]));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
