// Pages are rendered on the server. This module attaches the behaviour that each one needs.

import { hideBusy, queryAll, queryOne, setUpPostForm, showAlert } from "./page.js";
import { setUpSignalPlots, setUpTrendPlots } from "./plots.js";
import { setUpRecordingTable } from "./recordings.js";
import { fitFrameHeight, pollProgress } from "./training.js";
import { reportInterruptedUpload, setUpDropZone } from "./upload.js";

const reportError = (error) => showAlert(error.message);

queryAll("form[method=post]").forEach(setUpPostForm);
queryAll("form[data-auto-submit]:not([method])").forEach((form) => (form.onchange = () => form.submit()));
queryAll("[data-upload-url]").forEach(setUpDropZone);
queryAll("#recordings").forEach(setUpRecordingTable);
queryAll("#progress").forEach(pollProgress);
queryAll("iframe").forEach(fitFrameHeight);
queryAll("#signal-plots").forEach((card) => setUpSignalPlots(card).catch(reportError));
queryAll("#trend-plots").forEach((card) => setUpTrendPlots(card).catch(reportError));
queryOne("#alert button").onclick = () => (queryOne("#alert").hidden = true);
window.onpageshow = ({ persisted }) => persisted && hideBusy();
reportInterruptedUpload();
