// Calls on the services, through the console's bridge.

const dialog = document.querySelector("#token");
let asking;

function askForToken(why) {
  asking ??= new Promise((resolve) => {
    dialog.querySelector("p").textContent = why;
    dialog.returnValue = "";
    dialog.onclose = () => {
      const input = dialog.querySelector("input");
      if (dialog.returnValue) sessionStorage.setItem("token", input.value.trim());
      input.value = "";
      asking = null;
      resolve(dialog.returnValue);
    };
    dialog.showModal();
  });
  return asking;
}

async function post(path, body, signal) {
  const token = sessionStorage.getItem("token");
  const headers = { "x-pellucid-console": "1", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`api/${path}`, { method: "POST", headers, body, signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("The console cannot be reached. Is `pellucid up` still running?");
  });
  if (response.ok) return response;
  const { reason, message } = await response.json().catch(() => ({ message: response.statusText }));
  const why = {
    UNAUTHENTICATED: token ? "That token was not accepted." : "Enter PELLUCID_TOKEN or PELLUCID_ADMIN_TOKEN.",
    PERMISSION_DENIED: token && "Changing models needs PELLUCID_ADMIN_TOKEN.",
  }[reason];
  if (why && (await askForToken(why))) return post(path, body, signal);
  throw new Error(message);
}

export const call = async (rpc, request = {}, signal) =>
  (await post(rpc, JSON.stringify(request), signal)).json();

export const upload = async (file, signal) =>
  ({ name: file.name, ...(await (await post("upload", file, signal)).json()) });

export const download = async (digest) => (await post(`download/${digest}`)).blob();

/** The result of a job. Aborting the signal cancels the job. */
export async function runJob(rpc, request, signal) {
  let job = await call(rpc, request);
  try {
    while (!job.done) job = await call("Operations/WaitOperation", { name: job.name, timeout: "5s" }, signal);
  } finally {
    if (!job.done) await call("Operations/CancelOperation", { name: job.name });
  }
  if (job.error) throw new Error(job.error.message);
  return job.response;
}

/** Every version in the catalog, each with its `reference`, the newest of a name first. */
export async function listModels(signal) {
  const models = [];
  let page_token = "";
  do {
    const page = await call("CatalogService/ListModels", { page_size: 1000, page_token }, signal);
    models.push(...page.models.map((model) => ({ ...model, reference: `${model.name}@${model.version}` })));
    page_token = page.next_page_token;
  } while (page_token);
  return models.sort((a, b) => a.name.localeCompare(b.name) || b.version - a.version);
}
