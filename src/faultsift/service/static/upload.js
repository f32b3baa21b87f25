// Uploads. Each item of `files` is a [relative path, File] pair.

import { queryAll, queryOne, runAction, sendRequest, showAlert, showBusy } from "./page.js";

const MAX_BATCH_FILES = 100;
const MAX_BATCH_BYTES = 2 ** 25;
/** Set in the tab's storage while files are being sent, so that the next page can report the loss. */
const UPLOAD_FLAG = "upload-in-progress";

async function listFiles(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise(entry.file.bind(entry))]];
  const reader = entry.createReader();
  const fileLists = [];
  for (let entries; (entries = await new Promise(reader.readEntries.bind(reader))).length; ) {
    for (const item of entries) fileLists.push(await listFiles(item));
  }
  return fileLists.flat();
}

const sumBytes = (files) => files.reduce((sum, [, file]) => sum + file.size, 0);

function splitIntoBatches(files) {
  const batches = [];
  for (const item of files) {
    const last = batches.at(-1);
    if (last?.length < MAX_BATCH_FILES && sumBytes([...last, item]) <= MAX_BATCH_BYTES) last.push(item);
    else batches.push([item]);
  }
  return batches;
}

function suggestProjectName(files) {
  const topLevelNames = new Set(files.map(([name]) => name.split("/")[0]));
  if (topLevelNames.size === 1) return [...topLevelNames][0].replace(/(.)\.\w{2,7}$/, "$1").trim().slice(0, 200) || "Untitled";
  return `Project of ${new Date().toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`;
}

/** Send `files` to the server's staging area, and return the id of the upload. */
async function stageFiles(zone, files) {
  const { maxBytes, maxFiles } = zone.dataset;
  if (!files.length) throw new Error("The selection contains no files.");
  if (files.length > maxFiles) throw new Error(`The selection exceeds the limit of ${maxFiles} files.`);
  const oversized = files.find(([, file]) => file.size > maxBytes);
  if (oversized) throw new Error(`${oversized[0]} exceeds the limit of ${maxBytes / 2 ** 30} GiB for one file.`);
  const confirmLeaving = (event) => event.preventDefault();
  const total = sumBytes(files) || 1;
  let sentBytes = 0;
  addEventListener("beforeunload", confirmLeaving);
  sessionStorage.setItem(UPLOAD_FLAG, "true");
  try {
    const { upload } = await sendRequest("/uploads", {});
    for (const batch of splitIntoBatches(files)) {
      const form = new FormData();
      const size = sumBytes(batch);
      for (const [name, file] of batch) form.append("file", file, name);
      await sendRequest(`/uploads/${upload}`, form, (fraction) =>
        showBusy("Uploading…", (sentBytes + fraction * size) / total),
      );
      sentBytes += size;
    }
    return upload;
  } catch (error) {
    throw new Error(`The upload was interrupted, and none of its files was added. ${error.message}`);
  } finally {
    removeEventListener("beforeunload", confirmLeaving);
    sessionStorage.removeItem(UPLOAD_FLAG);
  }
}

/** Ask the server to use a staged upload, with the fields of the page's metadata form. */
async function submitUpload(zone, fields, submitter) {
  const metadataForm = queryOne("#metadata") ?? undefined;
  const form = new FormData(metadataForm, submitter);
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  if (metadataForm) {
    // After an error, the user corrects a field and submits again, without another upload.
    metadataForm.onsubmit = (event) => {
      event.preventDefault();
      runAction(zone.dataset.busyText, () => submitUpload(zone, fields, event.submitter));
    };
  }
  showBusy(zone.dataset.busyText);
  try {
    const response = await sendRequest(zone.dataset.uploadUrl, form);
    if (response.missing) showMissingFacts(metadataForm, response.missing);
    return response;
  } catch (error) {
    if (metadataForm) showMissingFacts(metadataForm, { fields: {}, channels: [] });
    throw error;
  }
}

function showMissingFacts(form, { fields, channels }) {
  const panel = queryOne("#missing");
  const names = Object.keys(fields);
  const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
  for (const input of queryAll(".field input", form)) input.ariaInvalid = input.name in fields ? "true" : null;
  queryOne("h3", panel).textContent = names.length
    ? "The files are uploaded, but these facts are missing"
    : "Correct the fields and try again, or drop other files";
  queryOne("[name=force]", panel).hidden = !names.length;
  queryOne("ul", panel).replaceChildren(
    ...names.map((name) => {
      const title = form.elements[name].labels[0].firstChild.textContent;
      const item = createElement("li", { textContent: ` ${fields[name]}` });
      item.prepend(createElement("b", { textContent: `${title}:` }));
      return item;
    }),
  );
  const selected = new Set();
  queryOne(".chips", panel).replaceChildren(
    ...channels.map((name) => {
      const button = createElement("button", { type: "button", textContent: name, ariaPressed: "false" });
      button.onclick = () => {
        if (!selected.delete(name)) selected.add(name);
        button.ariaPressed = String(selected.has(name));
        form.elements.channel.value = [...selected].join(";");
      };
      return button;
    }),
  );
  panel.hidden = false;
  if (names.length) form.elements[names[0]].focus({ preventScroll: true });
  panel.scrollIntoView({ block: "nearest" });
}

async function uploadFiles(zone, files) {
  const fields = { upload: await stageFiles(zone, files) };
  if ("namesProject" in zone.dataset) fields.name = suggestProjectName(files);
  return submitUpload(zone, fields);
}

export function reportInterruptedUpload() {
  if (!sessionStorage.getItem(UPLOAD_FLAG)) return;
  sessionStorage.removeItem(UPLOAD_FLAG);
  showAlert("The last upload was interrupted, and none of its files was added.");
}

export function setUpDropZone(zone) {
  queryOne("#metadata")?.addEventListener("submit", (event) => event.preventDefault());
  for (const input of queryAll("input", zone)) {
    input.onchange = () => {
      const files = [...input.files].map((file) => [file.webkitRelativePath || file.name, file]);
      runAction("Uploading…", () => uploadFiles(zone, files).finally(() => (input.value = "")));
    };
  }
  // Handle drops on the entire document: outside the zone, the browser would open the file.
  document.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone.classList.add("dragover");
  };
  document.ondragleave = () => zone.classList.remove("dragover");
  document.ondrop = (event) => {
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    if (!items.length) return;
    event.preventDefault();
    zone.classList.remove("dragover");
    const fileLists = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? listFiles(entry) : [[item.getAsFile().name, item.getAsFile()]];
    });
    runAction("Uploading…", async () => uploadFiles(zone, (await Promise.all(fileLists)).flat()));
  };
}
