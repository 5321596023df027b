// Jobs: progress, previews, cancelling and downloading.

import { call, download } from "./api.js";
import { bytesOf, card, h, muted, picture, save, show, when } from "./dom.js";

const SHOWN = 50;
const POLL_MILLISECONDS = 1000;

export async function jobsView(page, signal) {
  const queues = h("div", { class: "queues" });
  const list = h("ul", { class: "jobs" });
  const empty = muted("No jobs yet. Explanations, attacks, syntheses and fits appear here.");
  show(page, queues, card("Jobs", empty, list));
  const rows = new Map(); // A row is changed in place, so that it keeps the keyboard's focus.
  while (!signal.aborted) {
    try {
      const [{ operations }, status] = await Promise.all([
        call("Operations/ListOperations", { page_size: SHOWN }, signal),
        call("StatusService/GetStatus", {}, signal),
      ]);
      show(queues, status.queues.map(queueSummary));
      empty.hidden = operations.length > 0;
      await showJobs(list, rows, operations, signal);
    } catch (error) {
      show(queues, card("", muted(error.message)));
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
  }
}

const queueSummary = ({ name, running, queued, workers }) =>
  card(`${name} queue`, muted(`${running} running · ${queued} waiting · ${workers} worker${workers === 1 ? "" : "s"}`));

async function showJobs(list, rows, operations, signal) {
  for (const [name, row] of rows) {
    if (operations.some((job) => job.name === name)) continue;
    rows.delete(name);
    row.element.remove();
  }
  const detailed = await Promise.all(operations.map((job) =>
    job.metadata.state === "RUNNING" && job.metadata.queue === "long" // A list has no previews.
      ? call("Operations/GetOperation", { name: job.name }, signal).catch(() => job)
      : job));
  for (const [at, job] of detailed.entries()) {
    if (!rows.has(job.name)) {
      rows.set(job.name, jobRow(job));
      list.insertBefore(rows.get(job.name).element, list.children[at] ?? null);
    }
    rows.get(job.name).update(job);
  }
}

function jobRow({ name, metadata: about }) {
  const state = h("span");
  const progress = h("progress", { max: 1, "aria-label": "Progress" });
  const note = muted();
  const preview = h("div", { class: "preview" });
  const cancel = h("button", { onclick: () => call("Operations/CancelOperation", { name }) }, "Cancel");
  const fetchResult = h("button", { onclick: () => saveResult(name) }, "Download");
  const title = h("div", {}, h("b", {}, about.kind), " ", about.models.join(", "),
    muted(h("code", {}, name), ` · ${when(about.create_time)}`));
  const element = h("li", { "data-job": name }, state, title, h("div", {}, progress, note), preview, h("div", {}, cancel, fetchResult));

  function update({ metadata: now, done, error }) {
    state.className = `tag ${now.state.toLowerCase()}`;
    state.textContent = now.state.toLowerCase();
    progress.value = now.progress;
    progress.hidden = cancel.hidden = done;
    fetchResult.hidden = now.state !== "SUCCEEDED";
    note.textContent = error?.message ?? now.note;
    show(preview, now.preview && picture(now.preview, "The work so far"));
  }
  return { element, update };
}

/** Saves the picture or file that a job made, or else its result as JSON. */
async function saveResult(name) {
  const { response } = await call("Operations/GetOperation", { name });
  const explained = response.images?.some((image) => image.explanations.length);
  const drawn = explained && (await call("ExplainService/DrawExplanations", { images: response.images }));
  const png = drawn?.picture || response.png || response.plot;
  const file = response.file;
  if (png) save(`${name}.png`, bytesOf(png));
  else if (file) save(file.name, file.digest ? await download(file.digest) : bytesOf(file.data));
  else save(`${name}.json`, JSON.stringify(response, null, 2));
}
