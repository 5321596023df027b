import { clearProblem, muted, reporting, show, turns } from "./dom.js";
import { jobsView } from "./jobs.js";
import { modelsView } from "./models.js";
import { networksView } from "./networks.js";
import { visionView } from "./vision.js";

// A view is given the page, a signal that aborts when the user leaves, and a model to open.
const views = { models: modelsView, vision: visionView, networks: networksView, jobs: jobsView };
const nextTurn = turns(new AbortController().signal);

const route = reporting(async () => {
  const [asked, model] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(views, asked) ? asked : "models";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    if (link.ariaCurrent) document.title = `${link.textContent} · Pellucid`;
  }
  clearProblem();
  await views[name](show(document.querySelector("main"), muted("Loading…")), nextTurn(), model);
});

addEventListener("hashchange", route);
route();
