// The look that all charts share, and the reliability diagram.

const style = getComputedStyle(document.body);
const colour = (name) => style.getPropertyValue(`--${name}`).trim();
const range = (bin) => `Confidence ${percent(bin.low)} to ${percent(bin.high)}`;

function axis(text, settings = {}) {
  return {
    title: { text, standoff: 8 },
    tickformat: ".0%",
    ticklabelstandoff: 5,
    gridcolor: colour("line"),
    zeroline: false,
    fixedrange: true,
    ...settings,
  };
}

function draw(element, traces, layout) {
  const common = {
    margin: { l: 62, r: 18, t: 14, b: 50 },
    font: { family: style.fontFamily, size: 12, color: colour("muted") },
    showlegend: false,
    hovermode: "closest",
  };
  const settings = { displayModeBar: false, responsive: true };
  return Plotly.newPlot(element, traces, { ...common, ...layout }, settings);
}

function drawReliability(element, bins) {
  const largest = Math.max(...bins.map((bin) => bin.rows));
  const diagonal = {
    x: [0, 1],
    y: [0, 1],
    mode: "lines",
    line: { color: colour("muted"), dash: "dot", width: 1 },
    hoverinfo: "skip",
  };
  const observed = {
    x: bins.map((bin) => bin.confidence),
    y: bins.map((bin) => bin.accuracy.value),
    error_y: {
      array: bins.map((bin) => bin.accuracy.high - bin.accuracy.value),
      arrayminus: bins.map((bin) => bin.accuracy.value - bin.accuracy.low),
      color: `${colour("right")}66`,
      width: 0,
    },
    mode: "lines+markers",
    line: { color: colour("right"), width: 1.5 },
    marker: { size: bins.map((bin) => 6 + 10 * Math.sqrt(bin.rows / largest)), opacity: 1 },
    text: bins.map((bin) => `${range(bin)}<br>${percent(bin.accuracy.value)} of ${count(bin.rows)} are right`),
    hoverinfo: "text",
  };
  const whole = { range: [-0.03, 1.03] };
  draw(element, [diagonal, observed], { xaxis: axis("Confidence", whole), yaxis: axis("Share right", whole) });
}
