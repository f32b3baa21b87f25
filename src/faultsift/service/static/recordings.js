// The editable table of a project's recordings.

import { queryAll, queryOne, runAction, saveHooks, sendRequest } from "./page.js";

export function setUpRecordingTable(table) {
  const rows = queryAll(".row[data-key]", table);
  const getCheckbox = (row) => queryOne("[type=checkbox]", row);
  const getSelectedRows = () => rows.filter((row) => !row.hidden && getCheckbox(row).checked);
  const updateControls = () => {
    const count = getSelectedRows().length;
    queryOne("#select-all").checked = count > 0 && count === rows.filter((row) => !row.hidden).length;
    queryOne("#selected-count").textContent = `${count} selected.`;
    queryOne("#bulk").hidden = !count;
    queryOne(".save").hidden = count > 0 || !hasEdits();
  };
  let lastIndex;
  queryOne("#rows").onclick = ({ target, shiftKey }) => {
    if (target.type !== "checkbox") return;
    const index = rows.indexOf(target.closest(".row"));
    const anchorIndex = shiftKey ? (lastIndex ?? index) : index;
    for (const row of rows.slice(Math.min(anchorIndex, index), Math.max(anchorIndex, index) + 1)) {
      getCheckbox(row).checked = target.checked;
    }
    lastIndex = index;
  };
  queryOne("#select-all").oninput = ({ target }) => {
    for (const row of rows) getCheckbox(row).checked = target.checked && !row.hidden;
  };
  queryOne("#filter").oninput = ({ target }) => {
    const filterText = target.value.toLowerCase();
    for (const row of rows) row.hidden = !row.dataset.key.split("|")[0].toLowerCase().includes(filterText);
  };
  const collectEdits = () => {
    const facts = {};
    for (const input of queryAll(".row input[name]", table)) {
      if (input.value === input.defaultValue) continue;
      (facts[input.closest(".row").dataset.key] ??= {})[input.name] = input.value;
    }
    const bulkValues = new FormData(queryOne("#bulk"));
    const entered = [...bulkValues].filter(([name, value]) => name !== "clear" && value.trim());
    const bulkEdits = [...bulkValues.getAll("clear").map((name) => [name, ""]), ...entered];
    for (const row of getSelectedRows()) {
      for (const [name, value] of bulkEdits) {
        if (queryOne(`[name=${name}]:enabled`, row)) (facts[row.dataset.key] ??= {})[name] = value;
      }
    }
    return facts;
  };
  const hasEdits = () => Object.keys(collectEdits()).length > 0;
  saveHooks.push(async () => {
    if (!hasEdits()) return;
    await sendRequest(`${table.dataset.project}/settings`, { facts: collectEdits() });
    for (const input of queryAll(".row input[name]", table)) input.defaultValue = input.value;
    queryOne("#bulk").reset();
  });
  for (const form of queryAll("form", table)) {
    form.onsubmit = (event) => {
      event.preventDefault();
      runAction("Saving…", () => ({ next: location.pathname }));
    };
  }
  queryOne("#remove").onclick = () => {
    const keys = getSelectedRows().map((row) => row.dataset.key);
    if (confirm(`Remove the ${keys.length} selected recordings from this project? Your original files are not affected.`)) {
      runAction("Removing…", () => sendRequest(`${table.dataset.project}/remove`, { keys }));
    }
  };
  for (const link of queryAll("a[href]")) {
    link.onclick = (event) => {
      if (!hasEdits()) return;
      event.preventDefault();
      runAction("Saving…", () => ({ next: link.href }));
    };
  }
  window.onbeforeunload = (event) => void (hasEdits() && event.preventDefault());
  table.oninput = updateControls;
  updateControls();
}
