// Connects the page's controls to its address. A system is drawn when it is first shown.

const MISTAKES_AT_FIRST = 5;
const sections = [...document.querySelectorAll(".dataset")];
const datasetSwitch = document.getElementById("dataset");
const updaters = new Map();

const numbersIn = (text) => text.split(" ").map(Number);

function onClick(root, selector, act) {
  for (const element of root.querySelectorAll(selector)) element.addEventListener("click", (event) => act(event, element.dataset));
}

// Sets a list to the option that the address names, or else to its first choice. Returns its position.
function select(list, text) {
  const options = [...(list?.options ?? [])];
  const option = picked(options, text, Math.max(options.findIndex(({ defaultSelected }) => defaultSelected), 0));
  if (option) option.selected = true;
  return option?.index ?? 0;
}

// Returns the changes that turn to a dataset and a system. They drop what was chosen for another.
function turningTo(dataset, system) {
  const isSame = !sections[dataset].hidden;
  const kept = isSame ? {} : { first: null, second: null, metric: null };
  const isOwn = /^(finding|cell)/.test(state.examples ?? "") || (!isSame && state.examples);
  return { ...kept, dataset: datasetSwitch && dataset, system: data.systems.length > 1 ? system : null, threshold: null, ...(isOwn && { examples: "all" }) };
}

// Draws a system. Returns a function that brings it up to date with the address.
function drawSystem(article, dataset, number) {
  const system = systemsOn(dataset)[number];
  const showThreshold = system.calibration && drawCalibration(article, system.calibration, (threshold) => go({ threshold }));
  if (system.escalation) drawEscalation(article, system.escalation);

  const failures = inOrder({ dataset, systems: [number], holds: (example) => example.outputs[number].failed });
  const mistakes = dataset.has_labels ? failures.slice(0, MISTAKES_AT_FIRST) : dataset.most_doubtful;
  const first = mistakes.map((example) => drawExample(dataset, example, [number]));
  article.querySelector(".mistakes").append(...(first.length ? first : [make("li", {}, "There are none.")]));
  const topics = dataset.features.findIndex(({ name }) => name === "topic");
  onClick(article, ".browse", (event) => openExamples(event, "all"));
  onClick(article, "[data-topic]", (event, { topic }) => openExamples(event, `bucket-${topics}-${topic}`));
  onClick(article, "[data-cell]", (event, { cell }) => openExamples(event, `cell-${numbersIn(cell).join("-")}`));

  const metrics = article.querySelector(".metric");
  metrics.addEventListener("change", () => go({ metric: metrics.selectedIndex || null }));
  let drawnMetric = null;
  return () => {
    showThreshold?.(Number.isFinite(Number(state.threshold)) ? Number(state.threshold) : undefined);
    const metric = dataset.metrics[select(metrics, state.metric)];
    if (metric !== drawnMetric) drawBuckets(article.querySelector(".features"), dataset, system, metric);
    drawnMetric = metric;
  };
}

// Lets a click on a heading sort the table. Rows without a figure come last.
function connectSorting(table) {
  const headers = [...table.tHead.rows[0].cells];
  headers[0].ariaSort = "ascending";
  headers.forEach((header, column) =>
    onClick(header, "button", (_, { first }) => {
      const opposite = { ascending: "descending", descending: "ascending" };
      const order = opposite[header.ariaSort] ?? first;
      for (const other of headers) other.ariaSort = other === header ? order : null;
      const sign = order === "ascending" ? 1 : -1;
      const key = (row) => sign * Number(row.cells[column].dataset.key ?? sign * Infinity);
      table.tBodies[0].append(...[...table.tBodies[0].rows].sort((one, other) => key(one) - key(other) || 0));
    }),
  );
}

// Connects the comparison of systems. Returns a function that draws the address's pair and returns it.
function drawComparison(section, dataset) {
  connectSorting(section.querySelector(".leaderboard"));
  onClick(section, ".shared", (event) => openExamples(event, "shared"));
  const versus = section.querySelector(".versus");
  const lists = [...versus.querySelectorAll("select")];
  let pair = [];
  for (const list of lists) {
    list.addEventListener("change", () => {
      // Picking the other side's system swaps the two.
      const chosen = lists.map(({ selectedIndex }) => selectedIndex);
      const [first, second] = chosen[0] === chosen[1] ? [pair[1], pair[0]] : chosen;
      go({ first, second });
    });
  }
  return () => {
    const sides = state.first === state.second ? [] : [state.first, state.second];
    const chosen = lists.map((list, side) => select(list, sides[side]));
    if (chosen[0] === chosen[1]) chosen[1] = select(lists[1], chosen[0] ? "0" : "1");
    if (chosen.join() !== pair.join()) drawGaps(versus, dataset, ...chosen.map((number) => systemsOn(dataset)[number]));
    return (pair = chosen);
  };
}

function update(element, draw) {
  if (!updaters.has(element)) updaters.set(element, draw());
  return updaters.get(element)();
}

// Shows what the address names, and hides the other datasets and systems.
function show() {
  const number = select(datasetSwitch, state.dataset);
  const [dataset, section] = [data.datasets[number], sections[number]];
  const system = select(section.querySelector(".system"), state.system);
  const articles = [...section.querySelectorAll("article")];
  for (const other of sections) other.hidden = other !== section;
  for (const other of articles) other.hidden = other !== articles[system];
  const pair = section.querySelector(".leaderboard") && update(section, () => drawComparison(section, dataset));
  update(articles[system], () => drawSystem(articles[system], dataset, system));
  showInPanel(state.examples && viewNamed(state.examples, dataset, system, pair));
}

datasetSwitch?.addEventListener("change", () => go(turningTo(datasetSwitch.selectedIndex, null)));
sections.forEach((section, dataset) => section.querySelector(".system")?.addEventListener("change", ({ target }) => go(turningTo(dataset, target.selectedIndex))));
onClick(document, "[data-open]", (_, { open }) => {
  const [dataset, system] = numbersIn(open);
  go(turningTo(dataset, system));
  const list = sections[dataset].querySelector(".system") ?? datasetSwitch;
  list.focus({ preventScroll: true });
  list.parentElement.scrollIntoView();
});
onClick(document, "[data-finding]", (event, { finding }) => {
  const [position, number] = numbersIn(finding);
  const system = data.systems[position];
  const dataset = data.datasets.findIndex(({ name }) => name === system.dataset);
  openExamples(event, `finding-${number}`, turningTo(dataset, data.datasets[dataset].systems.indexOf(system.name)));
});
document.addEventListener("viewchange", show);
show();
