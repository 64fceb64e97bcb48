// Connects the page's controls. A system is drawn when it is first shown.

const MISTAKES_AT_FIRST = 5;
const sections = [...document.querySelectorAll(".dataset")];
const datasetSwitch = document.getElementById("dataset");
const drawn = new Set();

const numbersIn = (text) => text.split(" ").map(Number);
const currentDataset = () => datasetSwitch?.selectedIndex ?? 0;
const currentSystem = (number) => sections[number].querySelector(".system")?.selectedIndex ?? 0;

function onClick(root, selector, act) {
  for (const element of root.querySelectorAll(selector)) element.addEventListener("click", (event) => act(event, element.dataset));
}

function allExamples(dataset, system) {
  const title = data.systems.length > 1 ? `Examples of ${dataset.systems[system]}` : "Examples";
  return { title, dataset, systems: [system], holds: () => true };
}

function drawSystem(article, dataset, number) {
  const system = systemsOn(dataset)[number];
  if (system.calibration) drawCalibration(article, system.calibration);
  if (system.escalation) drawEscalation(article, system.escalation);
  const metric = article.querySelector(".metric");
  const drawBars = () => drawBuckets(article.querySelector(".features"), dataset, system, dataset.metrics[Math.max(metric.selectedIndex, 0)]);
  metric.addEventListener("change", drawBars);
  drawBars();

  const failures = inOrder({ ...allExamples(dataset, number), holds: (example) => example.outputs[number].failed });
  const listed = dataset.has_labels ? failures.slice(0, MISTAKES_AT_FIRST) : dataset.most_doubtful;
  const first = listed.map((example) => drawExample(dataset, example, [number]));
  article.querySelector(".mistakes").append(...(first.length ? first : [make("li", {}, "There are none.")]));
  onClick(article, ".browse", (event) => openExamples(event, allExamples(dataset, number)));
  onClick(article, "[data-topic]", (event, { topic }) => {
    const feature = dataset.features.find(({ name }) => name === "topic");
    openExamples(event, bucketView(dataset, feature, Number(topic), [number]));
  });
  onClick(article, "[data-cell]", (event, { cell }) => {
    const [gold, predicted] = numbersIn(cell).map((position) => system.confusion.labels[position]);
    const holds = (example) => example.outputs[number].cell?.join(" ") === cell;
    openExamples(event, { title: `Gold: ${gold}. Predicted: ${predicted}`, dataset, systems: [number], holds });
  });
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

function drawComparison(section, dataset) {
  connectSorting(section.querySelector(".leaderboard"));
  const versus = section.querySelector(".versus");
  const selects = [...versus.querySelectorAll("select")];
  let chosen = selects.map((select) => select.selectedIndex);
  const drawPair = () => drawGaps(versus, dataset, ...chosen.map((number) => systemsOn(dataset)[number]));
  selects.forEach((select, side) =>
    select.addEventListener("change", () => {
      // Picking the other side's system swaps the two.
      if (select.selectedIndex === chosen[1 - side]) selects[1 - side].selectedIndex = chosen[side];
      chosen = selects.map(({ selectedIndex }) => selectedIndex);
      drawPair();
    }),
  );
  drawPair();
  onClick(section, ".shared", (event) => {
    const holds = (example) => example.outputs.every((output) => output.failed);
    openExamples(event, { title: "Where every system fails", dataset, systems: [...dataset.systems.keys()], holds, isShared: true });
  });
}

function once(element, draw) {
  if (!drawn.has(element)) draw();
  drawn.add(element);
}

// Shows the chosen dataset and system, and hides the others.
function show() {
  const number = currentDataset();
  const [dataset, section, system] = [data.datasets[number], sections[number], currentSystem(number)];
  const articles = [...section.querySelectorAll("article")];
  for (const other of sections) other.hidden = other !== section;
  for (const other of articles) other.hidden = other !== articles[system];
  if (section.querySelector(".leaderboard")) once(section, () => drawComparison(section, dataset));
  once(articles[system], () => drawSystem(articles[system], dataset, system));
  window.dispatchEvent(new Event("resize")); // Hidden charts missed any change of width.
}

for (const select of document.querySelectorAll(".switch select")) select.addEventListener("change", show);
onClick(document, "[data-open]", (_, { open }) => {
  const [dataset, system] = numbersIn(open);
  const select = sections[dataset].querySelector(".system");
  if (datasetSwitch) datasetSwitch.selectedIndex = dataset;
  if (select) select.selectedIndex = system;
  show();
  (select ?? datasetSwitch).focus({ preventScroll: true });
  (select ?? datasetSwitch).parentElement.scrollIntoView();
});
onClick(document, "[data-finding]", (event, { finding }) => {
  const [system, number] = numbersIn(finding);
  const { conditions, system: name, dataset: datasetName } = data.systems[system].findings[number];
  const dataset = data.datasets.find((other) => other.name === datasetName);
  const systems = [dataset.systems.indexOf(name)];
  const tests = conditions.map(({ feature, buckets }) => inBuckets(dataset, feature, buckets, systems));
  const title = `Where ${conditions.map((condition) => condition.phrase).join(" and ")}`;
  openExamples(event, { title, dataset, systems, holds: (example) => tests.every((test) => test(example)) });
});
connectExamples(() => allExamples(data.datasets[currentDataset()], currentSystem(currentDataset())));
show();
