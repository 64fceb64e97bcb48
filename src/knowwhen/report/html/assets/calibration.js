// The charts of one system's confidences.

const MOST_DECIMALS = 14;

function drawHistogram(element, bins, calibrated) {
  const across = calibrated ? axis("Confidence", [0, 1]) : axis("Score", [0, 1], (score) => score.toFixed(1));
  const heights = bins.flatMap((bin) => [bin.right, bin.wrong]);
  const { bar } = chart(element, across, axis("Answers", [0, TICKS_WANTED, ...heights], count));
  for (const bin of bins) {
    const label = calibrated ? range(bin) : `Score ${bin.low.toFixed(2)} to ${bin.high.toFixed(2)}`;
    const at = (share) => bin.low + share * (bin.high - bin.low);
    bar("wrong", [at(0.1), at(0.5)], bin.wrong, `${label}: ${count(bin.wrong)} wrong`);
    bar("right", [at(0.5), at(0.9)], bin.right, `${label}: ${count(bin.right)} right`);
  }
}

// Writes a threshold, rounded down, with enough digits to stay above the next lower one.
function thresholdText(threshold, lower, calibrated) {
  let digits = 3;
  const rounded = () => Math.floor(threshold * 10 ** digits + 1e-9) / 10 ** digits;
  while (rounded() <= lower && digits < MOST_DECIMALS) digits++;
  return calibrated ? percent(rounded(), digits - 2).replace(/\.0%/, "%") : rounded().toFixed(digits);
}

// Draws the risk-coverage curve and connects its controls. Returns a function that shows a threshold.
function drawCoverage(article, { cuts, threshold, evaluation }, onChoice) {
  const [slider, typedRisk] = article.querySelectorAll(".controls input");
  const write = (name, text) => (article.querySelector(`.${name}`).textContent = text);
  // The slider steps by rank, so it has the same grip where confidences crowd together.
  const stops = cuts.filter((cut, number) => cut.answered > (cuts[number + 1]?.answered ?? 0));
  const total = stops[0].answered;
  const risk = (cut) => cut.errors / cut.answered;
  const coordinates = (cut) => [cut.answered / total, risk(cut)];
  const { plot, dot, line } = chart(
    article.querySelector(".coverage"),
    axis("Share of questions answered", [0, 1]),
    axis("Share wrong", [0, 0.05, ...stops.map(risk)]),
  );
  line("curve", stops.map(coordinates));
  slider.max = stops.length - 1;

  function show(wanted) {
    const number = stops.findIndex((cut) => cut.threshold >= (wanted ?? threshold ?? 0.5) || cut === stops.at(-1));
    const cut = stops[number];
    slider.value = number;
    slider.ariaValueText = write("threshold", thresholdText(cut.threshold, stops[number - 1]?.threshold ?? -1, evaluation.calibrated));
    write("answered", percent(cut.answered / total, 1));
    write("answered-count", `${count(cut.answered)} of ${count(total)}`);
    write("risk", percent(risk(cut), 1));
    write("risk-count", `${count(cut.errors)} of ${count(cut.answered)}`);
    plot.querySelector(".point")?.remove();
    dot("wrong", coordinates(cut), 7);
  }

  function choose(cut) {
    typedRisk.value = write("out-of-reach", "");
    onChoice(cut?.threshold);
  }

  slider.addEventListener("input", () => show(stops[slider.value].threshold));
  slider.addEventListener("change", () => choose(stops[slider.value]));
  plot.addEventListener("click", (event) => {
    const answered = (total * (event.clientX - plot.getBoundingClientRect().left)) / plot.clientWidth;
    choose(stops.reduce((best, cut) => (Math.abs(cut.answered - answered) < Math.abs(best.answered - answered) ? cut : best)));
  });
  typedRisk.addEventListener("input", () => {
    const loosest = stops.find((cut) => 100 * cut.errors <= typedRisk.valueAsNumber * cut.answered);
    write("out-of-reach", loosest || !typedRisk.value ? "" : `No threshold gets there. The least is ${percent(Math.min(...stops.map(risk)), 1)}.`);
    if (loosest) onChoice(loosest.threshold);
  });
  article.querySelector(".controls button")?.addEventListener("click", () => choose());
  return show;
}

// Draws accuracy against the share escalated and, where prices were given, against the cost.
function drawEscalation(article, { curve, decided, fallback_cost: fallbackCost }) {
  const points = [...curve, ...(decided ? [decided] : [])];
  const up = axis("Share right", points.map((point) => point.accuracy));
  const costs = [0, fallbackCost, ...points.map((point) => point.cost)];
  const axes = { escalated: axis("Share escalated", [0, 1]), cost: axis("Cost of a question", costs, (cost) => `${+cost.toPrecision(3)}`) };
  for (const [field, across] of Object.entries(axes)) {
    const element = article.querySelector(`.chart.${field}`);
    if (!element) continue;
    const { dot, line } = chart(element, across, up);
    const at = (point) => [point[field], point.accuracy];
    const tip = (point) => `${percent(point.escalated)} escalated, ${percent(point.accuracy, 1)} right`;
    line("guide", [curve[0], curve.at(-1)].map(at));
    line("curve", curve.map(at));
    for (const point of curve) dot("right", at(point), 3, tip(point));
    if (decided) dot("wrong", at(decided), 7, tip(decided));
    if (field === "cost") dot("muted", [fallbackCost, curve.at(-1).accuracy], 5, "The stronger model alone");
  }
}

// Draws the charts of a system's confidences. Returns a function that shows a threshold.
function drawCalibration(article, calibration, onThreshold) {
  const { calibrated } = calibration.evaluation;
  if (calibrated) drawReliability(article.querySelector(".reliability"), calibration.reliability);
  drawHistogram(article.querySelector(".histogram"), calibration.histogram, calibrated);
  return drawCoverage(article, calibration, onThreshold);
}
