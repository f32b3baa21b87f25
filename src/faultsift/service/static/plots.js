// Interactive plots. The server provides Plotly from its installed package.

import { queryOne, sendRequest, showAlert } from "./page.js";

const COLORS = { data: "#0072b2", alarm: "#d55e00", warning: "#c98a00", baseline: "#009e73", muted: "#556271" };
const MAX_HARMONICS = 10;
const SIDEBAND_COUNT = 3;
/** A click selects the highest point within this fraction of the visible range. */
const SNAP_FRACTION = 0.006;
const CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
};

function loadPlotly() {
  return new Promise((resolve, reject) => {
    const onerror = () => reject(new Error("The plotting library could not be loaded."));
    const properties = { src: "/plotly/plotly.min.js", onload: resolve, onerror };
    document.head.append(Object.assign(document.createElement("script"), properties));
  });
}

/** Plotly interprets tags in titles, and units come from the user's files. */
const escapeText = (text) => (text ?? "").replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll("%", "&#37;");
const formatNumber = (value) => Number(value.toPrecision(4)).toString();
const makeSequence = (count) => Array.from({ length: count }, (_, index) => index + 1);

function drawPlot(element, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: "#e9edf2", zeroline: false, automargin: true, spikethickness: 1, spikecolor: COLORS.muted };
  const defaults = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: COLORS.muted },
    margin: { l: 56, r: 12, t: 26, b: 42 },
    showlegend: false,
    hovermode: "x",
    modebar: { bgcolor: "#fff", color: "#8793a1", activecolor: COLORS.data },
  };
  const axes = { xaxis: { ...axis, ...xaxis }, yaxis: { ...axis, ...yaxis } };
  return Plotly.react(element, traces, { ...defaults, ...axes, ...layout }, CONFIG);
}

function makeVerticalLine(x, color, dash) {
  const line = { color, dash, width: 1.2 };
  return { type: "line", layer: "below", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line, opacity: 0.8 };
}

function makeLineLabel(x, text, color) {
  return { x, yref: "paper", y: 1, yanchor: "bottom", text, showarrow: false, font: { color, size: 11 } };
}

function setOptions(select, texts) {
  select.replaceChildren(...texts.map((text, index) => new Option(text, index)));
  select.hidden = texts.length < 2;
}

// The signal of one recording.

/** Return the frequencies that the user can mark: findings, expected faults, and the shaft. */
function listMarks({ findings, fault_frequencies_hz: expected = {}, rpm }) {
  const marks = findings.map((finding) => ({
    name: `${finding.fault} (${finding.confidence})`,
    plot: finding.spectrum,
    frequency: finding.frequency_hz,
    harmonics: finding.harmonics_hz,
    sidebands: finding.sidebands_hz,
    band: finding.band_hz,
  }));
  if (rpm) marks.push({ name: "shaft speed", frequency: rpm / 60 });
  for (const [fault, frequency] of Object.entries(expected)) marks.push({ name: `${fault} (expected)`, frequency });
  return [...marks, { name: "none" }];
}

function describeMark({ frequency, spacing, sidebands }, rpm) {
  const format = (hz) => `${formatNumber(hz)} Hz${rpm ? ` (order ${(hz / (rpm / 60)).toFixed(2)})` : ""}`;
  if (!frequency) return "";
  const dotted = spacing ? `. Dotted: sidebands at ${format(spacing)}` : sidebands?.length ? ". Dotted: sidebands" : "";
  return `Dashed: harmonics of ${format(frequency)}${dotted}`;
}

function drawSpectrum(element, curve, mark, { scale, xTitle, revision, rpm }) {
  const isVisible = (hz) => hz > 0 && hz <= curve.x.at(-1);
  const multiples = mark.frequency ? makeSequence(MAX_HARMONICS).map((number) => number * mark.frequency) : [];
  const harmonics = (mark.harmonics?.length ? mark.harmonics : multiples).filter(isVisible);
  const offsets = mark.spacing ? makeSequence(SIDEBAND_COUNT).flatMap((n) => [-n * mark.spacing, n * mark.spacing]) : [];
  const sidebands = (mark.sidebands ?? offsets.map((offset) => mark.frequency + offset)).filter(isVisible);
  const unit = escapeText(curve.unit);
  const trace = {
    x: curve.x.map((hz) => hz * scale),
    y: curve.y,
    customdata: curve.x.map((hz) => [hz, rpm ? (hz * 60) / rpm : 0]),
    mode: "lines",
    line: { color: COLORS.data, width: 1.1 },
    hovertemplate: `%{customdata[0]:.2f} Hz${rpm ? ", order %{customdata[1]:.2f}" : ""}<br><b>%{y:.3~g} ${unit}</b><extra></extra>`,
  };
  return drawPlot(element, [trace], {
    uirevision: revision,
    xaxis: { title: { text: xTitle }, showspikes: true, spikemode: "across" },
    yaxis: { title: { text: unit || "Amplitude" }, rangemode: "nonnegative" },
    shapes: [
      ...harmonics.map((hz) => makeVerticalLine(hz * scale, COLORS.alarm, "dash")),
      ...sidebands.map((hz) => makeVerticalLine(hz * scale, COLORS.baseline, "dot")),
    ],
    annotations: harmonics
      .filter((_, index) => index === 0 || (element.clientWidth * mark.frequency) / curve.x.at(-1) > 24)
      .map((hz) => makeLineLabel(hz * scale, `${Math.round(hz / mark.frequency)}×`, COLORS.alarm)),
  });
}

function findPeakFrequency(element, { pointIndex }) {
  const { x, y, customdata } = element.data[0];
  const [low, high] = element.layout.xaxis.range;
  const radius = Math.round((SNAP_FRACTION * (high - low)) / (x[1] - x[0]));
  let peak = pointIndex;
  for (let index = Math.max(0, pointIndex - radius); index <= pointIndex + radius; index++) {
    if (y[index] > y[peak]) peak = index;
  }
  return customdata[peak][0];
}

function drawWaveform(element, { x0, dx, y, unit }) {
  const hovertemplate = `%{x:.5~f} s<br><b>%{y:.4~g} ${escapeText(unit)}</b><extra></extra>`;
  const trace = { x0, dx, y, mode: "lines", line: { color: COLORS.data, width: 0.8 }, hovertemplate };
  const titles = { xaxis: { title: { text: "Time (s)" } }, yaxis: { title: { text: escapeText(unit) || "Amplitude" } } };
  return drawPlot(element, [trace], { ...titles, hovermode: "closest" });
}

function drawKurtogram(element, { kurtosis, band_counts: bandCounts, max_hz: maxHz }) {
  const dx = maxHz / kurtosis[0].length;
  const trace = {
    type: "heatmap",
    z: kurtosis,
    x0: dx / 2,
    dx,
    y: bandCounts.map((count) => `${Math.round(maxHz / count)}`),
    colorscale: "Viridis",
    colorbar: { thickness: 12 },
    hovertemplate: "%{x:.0f} Hz, bandwidth %{y} Hz<br><b>spectral kurtosis %{z:.2f}</b><extra></extra>",
  };
  return drawPlot(element, [trace], {
    hovermode: "closest",
    xaxis: { title: { text: "Frequency (Hz)" } },
    yaxis: { title: { text: "Bandwidth (Hz)" }, type: "category", autorange: "reversed" },
  });
}

export async function setUpSignalPlots(card) {
  const [channelSelect, markSelect, axisSelect] = card.querySelectorAll("select");
  const getFigure = (name) => queryOne(`[data-plot=${name}]`, card);
  const getPlot = (name) => queryOne(".plot", getFigure(name));
  const kurtogramPanel = queryOne("details", card);
  let [data] = await Promise.all([sendRequest(card.dataset.url), loadPlotly()]);
  let marks, mark;

  async function drawSpectra() {
    const isOrderAxis = data.rpm && axisSelect.value === "order";
    const envelope = data.envelopes?.find(({ band_hz: band }) => `${band}` === `${mark.band}`) ?? data.envelopes?.[0];
    const options = {
      scale: isOrderAxis ? 60 / data.rpm : 1,
      xTitle: isOrderAxis ? "Order (multiple of the shaft speed)" : "Frequency (Hz)",
      revision: `${data.channel} ${isOrderAxis}`,
      rpm: data.rpm,
    };
    mark.band = envelope?.band_hz;
    queryOne(".cursor", card).textContent = describeMark(mark, data.rpm);
    queryOne("small", getFigure("envelope")).textContent = envelope
      ? `repeating impacts in ${envelope.band_hz.map(Math.round).join(" to ")} Hz, above the noise floor`
      : "";
    for (const [name, curve] of [["envelope", envelope], ["spectrum", data.spectrum]]) {
      getFigure(name).hidden = !curve;
      if (!curve) continue;
      const element = await drawSpectrum(getPlot(name), curve, (mark.plot ?? name) === name ? mark : {}, options);
      element.removeAllListeners("plotly_click");
      element.on("plotly_click", ({ points, event }) => {
        const hz = findPeakFrequency(element, points[0]);
        const isSideband = event.shiftKey && mark.frequency;
        const frequency = isSideband ? mark.frequency : hz;
        mark = { frequency, spacing: Math.abs(hz - frequency), band: mark.band };
        markSelect.selectedIndex = -1;
        drawSpectra();
      });
    }
  }

  async function drawChannel() {
    marks = listMarks(data);
    mark = marks[0];
    setOptions(markSelect, marks.map(({ name }) => `Mark: ${name}`));
    axisSelect.hidden = !data.rpm;
    kurtogramPanel.hidden = !data.kurtogram;
    kurtogramPanel.open = false;
    getFigure("waveform").hidden = false;
    await drawSpectra();
    await drawWaveform(getPlot("waveform"), data.waveform);
  }

  setOptions(channelSelect, data.channels.map((name) => `Channel: ${name}`));
  channelSelect.selectedIndex = data.channels.indexOf(data.channel);
  channelSelect.onchange = () => {
    const query = new URLSearchParams({ channel: data.channels[channelSelect.selectedIndex] });
    sendRequest(`${card.dataset.url}?${query}`).then(
      (response) => drawChannel((data = response)),
      (error) => showAlert(error.message),
    );
  };
  markSelect.onchange = () => drawSpectra((mark = marks[markSelect.selectedIndex]));
  axisSelect.onchange = drawSpectra;
  kurtogramPanel.ontoggle = () => kurtogramPanel.open && drawKurtogram(getPlot("kurtogram"), data.kurtogram);
  await drawChannel();
}

// The history of one unit.

function drawTrend(element, trend, repairs) {
  const unit = escapeText(trend.physical_unit);
  const hovertemplate = `%{y:.3~g} ${unit}`;
  const thresholds = ["alarm", "warning", "baseline"]
    .filter((name) => trend[name].some((value) => value !== null))
    .map((name) => ({
      name,
      x: trend.times,
      y: trend[name],
      mode: "lines",
      line: { color: COLORS[name], width: 1.4, dash: "dash", shape: "hv" },
      hovertemplate,
    }));
  const measured = { name: "measured", x: trend.times, y: trend.values, mode: "lines+markers", hovertemplate };
  return drawPlot(element, [{ ...measured, line: { color: COLORS.data }, marker: { size: 6 } }, ...thresholds], {
    showlegend: true,
    legend: { orientation: "h", y: -0.18 },
    hovermode: "x unified",
    yaxis: { title: { text: escapeText(trend.title) + (unit ? ` (${unit})` : "") }, rangemode: "tozero" },
    shapes: repairs.map(({ time }) => makeVerticalLine(time, COLORS.muted, "solid")),
    annotations: repairs.map(({ time }) => makeLineLabel(time, "repair", COLORS.muted)),
  });
}

function drawWaterfall(element, waterfall) {
  // With more bins than pixels, Plotly would drop peaks.
  const step = Math.ceil(waterfall.frequencies_hz.length / Math.max(element.clientWidth - 160, 100));
  const reduceBins = (values, reduce) =>
    makeSequence(Math.ceil(values.length / step)).map((n) => reduce(values.slice((n - 1) * step, n * step)));
  const levels = waterfall.levels_db.flat().filter(Number.isFinite).sort((a, b) => a - b);
  const trace = {
    type: "heatmap",
    x: reduceBins(waterfall.frequencies_hz, (bins) => (bins[0] + bins.at(-1)) / 2),
    y: waterfall.times,
    z: waterfall.levels_db.map((row) => reduceBins(row, (bins) => Math.max(...bins))),
    // The colour scale starts at the median, so that peaks stand out from the noise.
    zmin: levels[levels.length >> 1],
    zmax: levels.at(-1),
    colorscale: [[0, "#fff"], [0.25, "#dcebf5"], [0.55, COLORS.data], [1, "#06192b"]],
    colorbar: { thickness: 12, ticksuffix: " dB" },
    hovertemplate: "%{y}, %{x:.1f} Hz<br><b>%{z:.1f} dB</b><extra></extra>",
  };
  return drawPlot(element, [trace], { hovermode: "closest", xaxis: { title: { text: "Frequency (Hz)" } } });
}

export async function setUpTrendPlots(card) {
  const [trendSelect, kindSelect] = card.querySelectorAll("select");
  const [trendPlot, waterfallPlot] = card.querySelectorAll(".plot");
  const load = (path, query) =>
    sendRequest(`/fleet/unit/${path}?${new URLSearchParams({ name: card.dataset.unit, ...query })}`);
  const [{ trends, repairs }] = await Promise.all([load("trends"), loadPlotly()]);
  if (!trends.length) return;

  async function updatePlots() {
    const trend = trends[trendSelect.selectedIndex];
    await drawTrend(trendPlot, trend, repairs);
    const waterfall = await load("waterfall", { channel: trend.channel, kind: kindSelect.value });
    queryOne("#waterfall").hidden = !(waterfall?.times.length > 1);
    if (!queryOne("#waterfall").hidden) await drawWaterfall(waterfallPlot, waterfall);
  }

  const hasSeveralChannels = new Set(trends.map(({ channel }) => channel)).size > 1;
  setOptions(trendSelect, trends.map(({ title, channel }) => (hasSeveralChannels && channel ? `${title}, ${channel}` : title)));
  if (/^(\dx|velocity|gear)/.test(trends[0].indicator)) kindSelect.value = "spectrum";
  card.hidden = false;
  card.onchange = () => updatePlots().catch((error) => showAlert(error.message));
  await updatePlots();
}
