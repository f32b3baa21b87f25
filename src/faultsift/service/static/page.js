// Requests, forms and the overlays that every page has.

export const queryOne = (selector, root = document) => root.querySelector(selector);
export const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

/** Async functions that save pending edits. They run before every action. */
export const saveHooks = [];

let isBusy = false;

export function showBusy(text, fraction) {
  queryOne("#busy").hidden = false;
  queryOne("#busy p").textContent = text;
  setProgress(queryOne("#busy progress"), fraction);
}

export function hideBusy() {
  isBusy = false;
  queryOne("#busy").hidden = true;
}

export function setProgress(bar, fraction) {
  if (fraction === undefined) bar.removeAttribute("value");
  else bar.value = fraction;
}

export function showAlert(text) {
  queryOne("#alert").hidden = false;
  queryOne("#alert p").textContent = text;
}

/** Send `body` as JSON or form data, or GET without one. Resolves to the JSON response. */
export function sendRequest(url, body, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(body ? "POST" : "GET", url);
    request.responseType = "json";
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    request.onerror = () => reject(new Error("The server is not responding, or a file is locked."));
    request.onload = () => {
      if (request.status === 200) return resolve(request.response);
      if (request.status === 401 && url !== "/login") {
        location.assign(`/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
      }
      reject(new Error(request.response?.detail ?? `The server returned status ${request.status}.`));
    };
    if (!body || body instanceof FormData) return request.send(body);
    request.setRequestHeader("Content-Type", "application/json");
    request.send(JSON.stringify(body));
  });
}

/**
 * Run `action` behind the busy overlay, unless another action is running. If its result has `next`,
 * open that URL, or reload if it is empty.
 */
export async function runAction(text, action) {
  if (isBusy) return;
  isBusy = true;
  queryOne("#alert").hidden = true;
  showBusy(text);
  try {
    for (const saveEdits of saveHooks) await saveEdits();
    const { next } = await action();
    if (next === undefined) hideBusy();
    else if (!next || next === location.pathname + location.search) location.reload();
    else location.assign(next);
  } catch (error) {
    hideBusy();
    showAlert(error.message);
  }
}

/** Post `form` in the background. With data-changed-only, unchanged visible fields are omitted. */
export function setUpPostForm(form) {
  const initialValues = new FormData(form);
  const send = (body) =>
    runAction(form.dataset.busyText ?? "One moment…", () => sendRequest(form.getAttribute("action"), body));
  const isRequired = ([name, value]) =>
    !("changedOnly" in form.dataset) || form.elements[name].type === "hidden" || value !== initialValues.get(name);
  form.onsubmit = (event) => {
    event.preventDefault();
    if (isBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
    const values = new FormData(form, event.submitter);
    send(form.enctype === "multipart/form-data" ? values : Object.fromEntries([...values].filter(isRequired)));
  };
  if ("autoSubmit" in form.dataset) form.onchange = ({ target }) => send({ [target.name]: target.value });
}
