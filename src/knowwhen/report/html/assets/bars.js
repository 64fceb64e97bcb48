// A card of bars for each feature: one system's scores, or the gaps between two.

const BARS_AT_FIRST = 15;
const FEWEST_TO_SET_THE_SCALE = 10;
const MARKS = { weak: "▼ ", strong: "▲ ", usual: "" };
const MARKS_OF_DOUBT = { weak: "▲ ", strong: "▼ ", usual: "" };

// Returns a function that places a value from 0 to 1. Tiny buckets may run off the end.
function scaleFor(bars, metric, isGap) {
  const large = bars.filter((bar) => bar.n >= FEWEST_TO_SET_THE_SCALE);
  const ends = (large.length ? large : bars).flatMap(({ estimate }) => [estimate.value, estimate.low, estimate.high]);
  const largest = Math.max(...ends.map(Math.abs)) || 1;
  let [low, high] = [Math.min(0, ...ends), Math.max(0, ...ends)];
  if (isGap) [low, high] = [-largest, largest];
  else if (metric.digits === null) [low, high] = [0, 1];
  return (value) => Math.min(Math.max((value - low) / (high - low || 1), 0), 1);
}

// Makes a part of a bar's track, between two places from 0 to 1.
function segment(className, from, to) {
  return make("i", { className, style: `--from: ${Math.min(from, to)}; --to: ${Math.max(from, to)}` });
}

function drawBar(bar, metric, place, { isGap, reference }) {
  const { value, low, high } = bar.estimate;
  const track = make(
    "span",
    { className: "track" },
    value !== null && segment(`fill ${bar.tone}`, place(0), place(value)),
    low !== null && segment("whisker", place(low), place(high)),
    reference !== null && segment("reference", place(reference), place(reference)),
    bar.confidence !== undefined && segment("claim", place(bar.confidence), place(bar.confidence)),
  );
  const label = make("span", { className: "label" }, make("bdi", {}, bar.label), make("small", {}, bar.note));
  const figure = make("b", {}, (bar.mark ?? "") + shown(metric, value, isGap));
  const figures = make("span", { className: "figure" }, figure, make("small", {}, interval(metric, bar.estimate, isGap)));
  return button({ className: "bar" }, bar.open, label, track, figures);
}

// Draws a card for each feature. Bars beyond the first few are folded away.
function drawFeatures(container, cards, metric, settings) {
  // Percentages share one scale. Other metrics can differ by orders of magnitude.
  const shared = metric.digits === null && scaleFor(cards.flatMap((card) => card.bars), metric, settings.isGap);
  const drawCard = ({ feature, bars }) => {
    const place = shared || scaleFor(bars, metric, settings.isGap);
    const drawn = bars.map((bar) => drawBar(bar, metric, place, settings));
    const first = drawn.length > BARS_AT_FIRST + 1 ? drawn.splice(0, BARS_AT_FIRST) : drawn.splice(0);
    const remarks = [feature.unit, settings.isGap && feature.is_own && "each system’s own"].filter(Boolean);
    return make(
      "section",
      { className: "feature" },
      make("h3", {}, make("bdi", {}, titleOf(feature)), " ", make("small", {}, remarks.join(", "))),
      ...first,
      drawn.length > 0 && make("details", {}, make("summary", {}, `${drawn.length} more`), ...drawn),
    );
  };
  container.replaceChildren(...cards.filter((card) => card.bars.length).map(drawCard));
}

// Draws one system's score in every bucket.
function drawBuckets(container, dataset, system, metric) {
  const barOf = (feature) => (bucket, position) => {
    const { calibration, standing } = bucket;
    const estimate = bucket.metrics[metric.name];
    // The bar is the share that is right only for some metrics. Otherwise the note gives it.
    const isAccuracy = metric.kind === "share" && calibration?.accuracy.value === estimate.value;
    const confidence = calibration && `confidence ${percent(calibration.confidence)}`;
    const right = calibration && !isAccuracy && `right ${percent(calibration.accuracy.value)}`;
    const isMain = metric === dataset.metrics[0];
    return {
      label: bucket.label,
      n: bucket.n,
      note: [counted(bucket.n, data.item), confidence, right].filter(Boolean).join(" · "),
      estimate,
      confidence: isAccuracy ? calibration.confidence : undefined,
      tone: isMain && standing === "weak" ? "wrong" : "right",
      mark: isMain ? (dataset.has_labels ? MARKS : MARKS_OF_DOUBT)[standing] : "",
      open: (event) => openExamples(event, `bucket-${dataset.features.indexOf(feature)}-${position}`),
    };
  };
  const isDrawn = (feature) => Object.hasOwn(system.buckets, feature.name) && feature.name !== "topic";
  const cards = dataset.features.filter(isDrawn).map((feature) => ({
    feature,
    bars: system.buckets[feature.name].map(barOf(feature)).filter((bar) => bar.n || bar.estimate.value !== null),
  }));
  drawFeatures(container, cards, metric, { isGap: false, reference: system.metrics[metric.name].value });
}

const negated = (number) => (number === null ? null : -number);
const reversed = ({ value, low, high }) => ({ value: negated(value), low: negated(high), high: negated(low) });

// Draws the gap between two systems in every bucket, and says whether the overall one is clear.
function drawGaps(section, dataset, first, second) {
  const metric = dataset.metrics[0];
  const names = [first.name, second.name];
  const pair = dataset.pairs.find((test) => names.includes(test.first) && names.includes(test.second));
  const oriented = (gap) => (pair.first === first.name ? gap : reversed(gap));
  const isFirstAhead = (gap) => gap.value > 0 === (metric.better === "higher");
  const barOf = (feature) => (gap, position) => {
    const estimate = oriented(gap);
    const buckets = [first, second].map((system) => system.buckets[feature.name][position]);
    const sizes = [...new Set(buckets.map((bucket) => bucket.n))];
    const scores = buckets.map((bucket) => shown(metric, bucket.metrics[metric.name].value));
    const isClear = estimate.low !== null && (estimate.low > 0 || estimate.high < 0);
    return {
      label: feature.labels[position],
      n: Math.min(...sizes),
      note: `${scores.join(" vs ")} on ${sizes.map(count).join(" and ")}`,
      estimate,
      tone: `${isFirstAhead(estimate) ? "right" : "wrong"} ${isClear ? "" : "pale"}`,
      open: (event) => openExamples(event, `gap-${dataset.features.indexOf(feature)}-${position}`),
    };
  };
  const cards = dataset.features
    .filter((feature) => Object.hasOwn(pair.buckets, feature.name))
    .map((feature) => ({ feature, bars: pair.buckets[feature.name].map(barOf(feature)).filter((bar) => bar.estimate.value !== null) }));
  drawFeatures(section.querySelector(".features"), cards, metric, { isGap: true, reference: 0 });

  const gap = oriented(pair.gap);
  const range = interval(metric, gap, true);
  const winner = dataset.leaderboard.find((row) => names.includes(row.system) && row.beats.some((name) => names.includes(name)));
  const pValue = pair.p_value < 0.001 ? "p < 0.001" : `p = ${pair.p_value.toFixed(3)}`;
  const size = `${shown(metric, gap.value, true)}${metric.digits === null ? " points" : ""}${range && ` (${range})`}`;
  const verdict = `${winner ? `${winner.system} is clearly better` : "That may be chance"} (${pValue})`;
  section.querySelector(".gap").textContent =
    gap.value === null ? `${metric.title} is undefined for one of the two.` : `Overall the gap is ${size}. ${verdict}.`;
}
