// The charts of one system's confidences.

function drawHistogram(element, bins, calibrated) {
  const label = calibrated ? range : (bin) => `Score ${bin.low.toFixed(2)} to ${bin.high.toFixed(2)}`;
  const bars = (outcome) => ({
    type: "bar",
    name: outcome,
    x: bins.map((bin) => (bin.low + bin.high) / 2),
    y: bins.map((bin) => bin[outcome]),
    marker: { color: colour(outcome) },
    hovertext: bins.map((bin) => `${label(bin)}<br>${count(bin[outcome])} ${outcome}`),
    hoverinfo: "text",
  });
  draw(element, [bars("wrong"), bars("right")], {
    xaxis: calibrated ? axis("Confidence", { range: [0, 1] }) : axis("Score", { range: [0, 1], tickformat: ".1f" }),
    yaxis: axis("Answers", { tickformat: "," }),
    showlegend: true,
    legend: { orientation: "h", x: 0.5, xanchor: "center", y: 1, yanchor: "bottom" },
  });
}

// Draws the risk-coverage curve, and ties the threshold's slider to it.
async function drawCoverage(article, { cuts, threshold, evaluation }) {
  const element = article.querySelector(".coverage");
  const slider = article.querySelector("input");
  const total = cuts[0].answered;
  const drawn = cuts.filter((cut) => cut.answered);
  const coordinates = (chosen) => ({
    x: chosen.map((cut) => cut.answered / total),
    y: chosen.map((cut) => cut.errors / cut.answered),
  });
  const curve = {
    ...coordinates(drawn),
    mode: "lines",
    line: { color: colour("right"), width: 2 },
    fill: "tozeroy",
    fillcolor: `${colour("right")}14`,
    hovertemplate: "%{x:.0%} answered, %{y:.1%} wrong<extra></extra>",
  };
  const marker = {
    ...coordinates([]),
    mode: "markers",
    marker: { size: 14, color: colour("wrong"), line: { color: "#fff", width: 2 } },
    cliponaxis: false,
    hoverinfo: "skip",
  };
  await draw(element, [curve, marker], {
    xaxis: axis("Share of questions answered", { range: [0, 1] }),
    yaxis: axis("Share wrong", { range: [0, Math.max(0.05, 1.1 * Math.max(...curve.y))] }),
    hovermode: "x",
  });

  function show(wanted) {
    const cut = cuts.find((other) => other.threshold >= wanted);
    const write = (name, text) => (article.querySelector(`.${name}`).textContent = text);
    slider.value = cut.threshold;
    write("threshold", evaluation.calibrated ? percent(cut.threshold, 1).replace(".0%", "%") : cut.threshold.toFixed(3));
    write("answered", percent(cut.answered / total));
    write("answered-count", `${count(cut.answered)} of ${count(total)}`);
    write("risk", cut.answered ? percent(cut.errors / cut.answered, 1) : "None");
    write("risk-count", `${count(cut.errors)} of ${count(cut.answered)}`);
    const { x, y } = coordinates(cut.answered ? [cut] : []);
    Plotly.restyle(element, { x: [x], y: [y] }, 1);
  }

  slider.addEventListener("input", () => show(slider.valueAsNumber));
  element.on("plotly_click", (click) => show(drawn[click.points[0].pointIndex].threshold));
  article.querySelector(".controls button")?.addEventListener("click", () => show(threshold));
  show(threshold ?? 0.5);
}

// Draws accuracy against the share escalated and, where prices were given, against the cost.
function drawEscalation(article, { curve, decided, fallback_cost }) {
  const charts = { escalated: axis("Share escalated"), cost: axis("Cost of a question", { tickformat: "", rangemode: "tozero" }) };
  for (const [field, xaxis] of Object.entries(charts)) {
    const element = article.querySelector(`.chart.${field}`);
    if (!element) continue;
    const trace = (points, look) => ({
      x: points.map((point) => point[field]),
      y: points.map((point) => point.accuracy),
      text: points.map((point) => `${percent(point.escalated)} escalated, ${percent(point.accuracy, 1)} right`),
      hoverinfo: "text",
      ...look,
    });
    const traces = [
      trace([curve[0], curve.at(-1)], { mode: "lines", line: { color: colour("muted"), dash: "dot", width: 1 } }),
      trace(curve, { mode: "lines", line: { color: colour("right"), width: 2 } }),
      trace(decided ? [decided] : [], { mode: "markers", marker: { size: 14, color: colour("wrong") } }),
    ];
    if (field === "cost") {
      const alone = { ...curve.at(-1), cost: fallback_cost };
      traces.push(trace([alone], { mode: "markers+text", text: "Stronger alone", textposition: "top left", marker: { size: 9, color: colour("muted") } }));
    }
    draw(element, traces, { xaxis, yaxis: axis("Share right") });
  }
}

function drawCalibration(article, calibration) {
  const { calibrated } = calibration.evaluation;
  if (calibrated) drawReliability(article.querySelector(".reliability"), calibration.reliability);
  drawHistogram(article.querySelector(".histogram"), calibration.histogram, calibrated);
  drawCoverage(article, calibration);
}
