// The progress of a training, and its embedded report.

import { queryOne, setProgress } from "./page.js";

const POLL_INTERVAL_MS = 400;

export async function pollProgress(card) {
  const response = await fetch(card.dataset.progressUrl).catch(() => null);
  if (response && !response.ok) return location.reload();
  const heading = queryOne("h2", card);
  if (response) {
    const { state, seconds, stages } = await response.json();
    if (state === "done") return location.replace(card.dataset.resultUrl);
    if (state !== "waiting" && state !== "running") return location.reload();
    const elapsed = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
    heading.textContent = state === "waiting" ? "Waiting for another training" : `Training, ${elapsed}`;
    showStages(card, Object.entries(stages));
  } else {
    heading.textContent = "The server is not responding";
  }
  setTimeout(pollProgress, POLL_INTERVAL_MS, card);
}

function showStages(card, stages) {
  const list = queryOne(".stages", card);
  if (stages.every(([, [done, total]]) => done === total)) {
    stages.push([stages.length ? "Working" : "Starting", [0, 0]]);
  }
  while (list.children.length > stages.length) list.lastElementChild.remove();
  stages.forEach(([name, [done, total]], index) => {
    if (!list.children[index]) list.append(queryOne("template", card).content.cloneNode(true));
    const [title, bar, count] = list.children[index].children;
    title.textContent = name;
    setProgress(bar, done ? done / total : undefined);
    count.textContent = total ? `${done} of ${total}` : "";
  });
}

/** Resize `frame` to the height of its content, so that only the outer page scrolls. */
export function fitFrameHeight(frame) {
  const observeContent = () => {
    const main = frame.contentDocument?.querySelector("main");
    if (!main) return;
    main.style.cssText = "max-width: none; margin: 0";
    const resize = () => (frame.style.height = `${main.offsetHeight + 1}px`);
    new ResizeObserver(() => requestAnimationFrame(resize)).observe(main);
  };
  frame.onload = observeContent;
  observeContent();
}
