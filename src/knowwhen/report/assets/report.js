function drawHistogram(element, bins) {
  const bars = (outcome) => ({
    type: "bar",
    name: outcome,
    x: bins.map((bin) => (bin.low + bin.high) / 2),
    y: bins.map((bin) => bin[outcome]),
    marker: { color: colour(outcome) },
    hovertext: bins.map((bin) => `${range(bin)}<br>${count(bin[outcome])} ${outcome}`),
    hoverinfo: "text",
  });
  draw(element, [bars("wrong"), bars("right")], {
    xaxis: axis("Confidence", { range: [0, 1] }),
    yaxis: axis("Answers", { tickformat: "," }),
    showlegend: true,
    legend: { orientation: "h", x: 0.5, xanchor: "center", y: 1, yanchor: "bottom" },
  });
}

async function drawCoverage(article, { cuts, threshold }) {
  const element = article.querySelector(".coverage");
  const slider = article.querySelector("input");
  const total = cuts[0].answered;
  const drawn = cuts.filter((cut) => cut.answered);
  const point = (some) => ({
    x: some.map((cut) => cut.answered / total),
    y: some.map((cut) => cut.errors / cut.answered),
  });
  const curve = {
    ...point(drawn),
    mode: "lines",
    line: { color: colour("right"), width: 2 },
    fill: "tozeroy",
    fillcolor: `${colour("right")}14`,
    hovertemplate: "%{x:.0%} answered, %{y:.1%} wrong<extra></extra>",
  };
  const marker = {
    ...point([]),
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
    write("threshold", percent(cut.threshold, 1).replace(".0%", "%"));
    write("answered", percent(cut.answered / total));
    write("answered-count", `${count(cut.answered)} of ${count(total)}`);
    write("risk", cut.answered ? percent(cut.errors / cut.answered, 1) : "None");
    write("risk-count", `${count(cut.errors)} of ${count(cut.answered)}`);
    const { x, y } = point(cut.answered ? [cut] : []);
    Plotly.restyle(element, { x: [x], y: [y] }, 1);
  }

  slider.addEventListener("input", () => show(slider.valueAsNumber));
  element.on("plotly_click", (click) => show(drawn[click.points[0].pointIndex].threshold));
  article.querySelector(".controls button")?.addEventListener("click", () => show(threshold));
  show(threshold ?? 0.5);
}

function drawBars(element, x, y, xaxis, counted) {
  const bars = { type: "bar", x, y, marker: { color: colour("muted") }, hovertemplate: "%{y:,}<extra></extra>" };
  draw(element, [bars], { xaxis, yaxis: axis(counted, { tickformat: "," }) });
}

function drawClusters(article, { sizes, targets }) {
  const bySize = axis("Questions in the cluster", { type: "category", tickformat: "" });
  drawBars(article.querySelector(".sizes"), Object.keys(sizes), Object.values(sizes), bySize, "Clusters");
  const middles = targets.map((_, bin) => (bin + 0.5) / targets.length);
  const byTarget = axis("Target: the cluster's accuracy", { range: [0, 1] });
  drawBars(article.querySelector(".targets"), middles, targets, byTarget, "Questions");
}

function connectTopics(article) {
  const tiles = [...article.querySelectorAll(".tile")];
  const show = (chosen) => {
    for (const tile of tiles) {
      tile.setAttribute("aria-pressed", tile === chosen);
      document.getElementById(tile.getAttribute("aria-controls")).hidden = tile !== chosen;
    }
  };
  for (const tile of tiles) {
    tile.addEventListener("click", () => {
      show(tile);
      article.querySelector(".topic:not([hidden]) h3").scrollIntoView({ block: "nearest" });
    });
  }
}

charts.forEach((system, number) => {
  const article = document.querySelectorAll("article")[number];
  drawReliability(article.querySelector(".reliability"), system.reliability);
  drawHistogram(article.querySelector(".histogram"), system.histogram);
  drawCoverage(article, system);
  if (system.clusters?.count) drawClusters(article, system.clusters);
  connectTopics(article);
});
