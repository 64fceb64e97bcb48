// The panel of examples. A view is {title, dataset, systems, holds}: `systems` are positions in
// the dataset's list, and `holds` tells whether an example belongs.

const PAGE_SIZE = 30;
const panel = document.getElementById("examples");
const search = document.getElementById("search");
const searchable = new WeakMap();
let view = null;
let opener = null;

const systemsOn = (dataset) => data.systems.filter((system) => system.dataset === dataset.name);
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const wholeText = ({ text, marked = "", after = "" }) => text + marked + after;

function searchText(example) {
  if (!searchable.has(example)) {
    const passages = [example, ...example.outputs].flatMap((part) => part.passages);
    searchable.set(example, folded([example.id, ...passages.map(wholeText)].join("\n")));
  }
  return searchable.get(example);
}

// Returns a test of whether an example is in one of a feature's buckets, for any of the systems.
function inBuckets(dataset, name, buckets, systems) {
  const position = dataset.features.findIndex((feature) => feature.name === name);
  const forSystem = (bucket, system) => (Array.isArray(bucket) ? bucket[system] : bucket);
  return (example) => systems.some((system) => buckets.includes(forSystem(example.buckets[position], system)));
}

// Returns how bad an output is, with higher being worse.
function loss(dataset, output) {
  if (dataset.is_graded && output.score === null) return output.failed ? 0 : -1;
  return (dataset.metrics[0].better === "lower" ? 1 : -1) * (output.score ?? Infinity);
}

// Returns a view's examples in order. Failures come first: the most confident, then the worst.
// Where two systems are compared, the largest disagreements come first. Without labels, the most
// doubtful do.
function inOrder({ dataset, systems, holds, isShared }) {
  const keys = (example) => {
    const outputs = systems.map((system) => example.outputs[system]);
    const [first, second] = outputs;
    if (!dataset.has_labels) return [-first.confidence];
    if (systems.length === 2 && !isShared) return [Math.abs(loss(dataset, first) - loss(dataset, second))];
    return [first.failed, first.confidence ?? 0, loss(dataset, first)];
  };
  const concerns = (output) => output.score !== null || output.failed;
  return dataset.examples
    .filter((example) => holds(example) && systems.some((system) => concerns(example.outputs[system])))
    .map((example) => [keys(example), example])
    .sort(([one], [other]) => one.reduce((order, key, position) => order || other[position] - key || 0, 0))
    .map(([, example]) => example);
}

// Returns the filters that a view offers, each as [title, test].
function outcomesOf({ dataset, systems, isShared }) {
  const all = ["All", () => true];
  if (isShared) return [all];
  if (systems.length === 2) {
    const ahead = (one, other) => [
      `${dataset.systems[one]} is better`,
      ({ outputs }) => loss(dataset, outputs[one]) < loss(dataset, outputs[other]),
    ];
    return [all, ahead(systems[0], systems[1]), ahead(systems[1], systems[0])];
  }
  const [failed, passed] = dataset.is_graded ? ["Wrong", "Right"] : [dataset.has_labels ? "Lowest quarter" : "Doubtful", "The rest"];
  const fails = (example) => example.outputs[systems[0]].failed;
  return [all, [failed, fails], [passed, (example) => !fails(example)]];
}

const withMark = ({ text, marked, after }) => [text, marked && make("mark", {}, marked), after];

function describeSentence({ confidence, calibrated, doubtful, is_wrong: isWrong }) {
  const figure = calibrated ? `${percent(confidence)} likely to be right` : `Outranks ${percent(confidence)} of sentences`;
  return [figure, doubtful && "doubtful", isWrong && "marked as wrong"].filter(Boolean).join(" · ");
}

// Returns a text with its sentences shaded. A click on one shows its evidence in `detail`.
function shadedText(text, sentences, detail) {
  const characters = [...text]; // Offsets count code points.
  const between = (start, end) => characters.slice(start, end).join("");
  const spans = sentences.map((sentence) => {
    const className = `sentence${sentence.doubtful ? " doubtful" : ""}${sentence.is_wrong ? " marked" : ""}`;
    const span = make("span", { className, role: "button", tabIndex: 0, ariaExpanded: false, title: describeSentence(sentence) }, between(sentence.start, sentence.end));
    span.style.setProperty("--doubt", (1 - sentence.confidence) ** (sentence.calibrated ? 0.7 : 4));
    const toggle = () => {
      detail.hidden = span.ariaExpanded === "true";
      for (const other of spans) other.ariaExpanded = other === span && !detail.hidden;
      const { evidence } = sentence;
      const nearest = evidence ? [make("b", {}, `${evidence.title}: `), make("bdi", {}, ...withMark(evidence))] : [];
      detail.replaceChildren(make("small", {}, span.title), ...nearest);
      detail.scrollIntoView({ block: "nearest" });
    };
    span.addEventListener("click", toggle);
    span.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
    return span;
  });
  const gapBefore = (number) => between(sentences[number - 1]?.end ?? 0, sentences[number]?.start);
  return [...spans.flatMap((span, number) => [gapBefore(number), span]), gapBefore(spans.length)];
}

function drawPassage(passage, ...more) {
  const { title, text, marked, sentences } = passage;
  const detail = sentences && make("blockquote", { className: "evidence", hidden: true });
  const body = sentences ? shadedText(text, sentences, detail) : withMark(passage);
  const content = text || marked ? make("bdi", {}, ...body) : make("i", {}, "(empty)");
  return [make("dt", {}, title), make("dd", { dir: "auto" }, content, ...more, detail)];
}

function drawOutput(dataset, output, { calibrated }, name) {
  const metric = dataset.metrics[0];
  // A hit needs no score beside it. Ranks and log-probabilities are the output itself.
  const isPlain = metric.kind !== "amount" || metric.better === "lower" || output.score === null;
  const facts = [
    dataset.is_graded && (output.failed ? "✗ wrong" : "✓ right"),
    !isPlain && `${metric.title} ${shown(metric, output.score)}`,
    output.confidence !== null && (calibrated ? `says ${percent(output.confidence, 1)}` : `score ${output.confidence.toFixed(3)}`),
    output.withheld && "withheld",
  ];
  const tone = output.failed ? "wrong" : dataset.is_graded ? "right" : "";
  const note = make("span", { className: `facts ${tone}` }, facts.filter(Boolean).join(" · "));
  const [first, ...others] = output.passages;
  return [...drawPassage({ ...first, title: name ?? first.title }, note), ...others.flatMap((passage) => drawPassage(passage))];
}

function drawExample(dataset, example, systems) {
  const name = (system) => (systems.length > 1 ? dataset.systems[system] : null);
  const rows = [
    ...example.passages.flatMap((passage) => drawPassage(passage)),
    ...systems.flatMap((system) => drawOutput(dataset, example.outputs[system], systemsOn(dataset)[system], name(system))),
  ];
  return make("li", {}, make("small", { dir: "auto" }, example.id), make("dl", {}, ...rows));
}

function drawPanel() {
  const { dataset, systems, ordered } = view;
  const terms = folded(search.value).split(/\s+/).filter(Boolean);
  const found = ordered.filter((example) => terms.every((term) => searchText(example).includes(term)));
  const outcomes = outcomesOf(view);
  outcomes.forEach(([title, holds], number) => {
    const chip = panel.querySelector(".outcomes").children[number];
    chip.textContent = `${title} (${count(found.filter(holds).length)})`;
    chip.ariaPressed = number === view.outcome;
  });
  const chosen = found.filter(outcomes[view.outcome][1]);
  const visible = chosen.slice(0, view.shown);
  panel.querySelector("ol").replaceChildren(...visible.map((example) => drawExample(dataset, example, systems)));
  panel.querySelector(".more").hidden = visible.length === chosen.length;
  panel.querySelector(".status").textContent = [
    chosen.length ? `Showing ${count(visible.length)} of ${count(chosen.length)}` : "No example",
    terms.length ? ` with “${search.value.trim()}”.` : ".",
    dataset.is_sampled ? ` The page holds a sample of ${counted(dataset.examples.length, data.item)}, rich in ${dataset.has_labels ? "failures" : "doubtful ones"}. Its figures use them all.` : "",
  ].join("");
}

function showExamples(wanted) {
  view = { ...wanted, ordered: inOrder(wanted), outcome: 0, shown: PAGE_SIZE };
  const choose = (outcome) => () => {
    Object.assign(view, { outcome, shown: PAGE_SIZE });
    drawPanel();
  };
  panel.querySelector(".outcomes").replaceChildren(...outcomesOf(view).map((_, outcome) => button({}, choose(outcome))));
  panel.querySelector("h2").textContent = view.title;
  panel.hidden = false;
  panel.scrollTop = 0;
  drawPanel();
}

function openExamples(event, wanted) {
  opener = event.currentTarget;
  search.value = "";
  showExamples(wanted);
  panel.focus();
}

function closeExamples() {
  if (panel.hidden) return;
  panel.hidden = true;
  search.value = "";
  (opener ?? search).focus({ preventScroll: true });
  opener = view = null;
}

// Connects the panel's controls. A search with no view open goes through `defaultView()`.
function connectExamples(defaultView) {
  search.addEventListener("input", () => {
    if (!view) return showExamples(defaultView());
    view.shown = PAGE_SIZE;
    drawPanel();
  });
  panel.querySelector(".close").addEventListener("click", closeExamples);
  panel.querySelector(".more").addEventListener("click", (event) => {
    view.shown += PAGE_SIZE;
    drawPanel();
    if (event.target.hidden) panel.focus({ preventScroll: true });
  });
  document.addEventListener("keydown", (event) => event.key === "Escape" && closeExamples());
}
