// The panel that lists a view's examples, with its search, its filters and its download.

const PAGE_SIZE = 30;
const panel = document.getElementById("examples");
const search = document.getElementById("search");
let listed = null; // {key, view, examples, shown}, while the panel is open.
let opener = null;

function openExamples(event, name, changes = {}) {
  opener = event.currentTarget;
  go({ ...changes, examples: name, search: null, outcome: null });
  panel.focus();
}

const closeExamples = () => listed && go({ examples: null, search: null, outcome: null });

function drawList() {
  const { view, examples, shown } = listed;
  const { dataset, systems } = view;
  const visible = examples.slice(0, shown);
  panel.querySelector("ol").replaceChildren(...visible.map((example) => drawExample(dataset, example, systems, termsOf(state.search))));
  panel.querySelector(".more").hidden = visible.length === examples.length;
  panel.querySelector(".download").hidden = !examples.length;
  panel.querySelector(".status").textContent = [
    examples.length ? `Showing ${count(visible.length)} of ${count(examples.length)}` : "No example",
    state.search?.trim() ? ` with “${state.search.trim()}”.` : ".",
    dataset.is_sampled ? ` The page holds a sample of ${counted(dataset.examples.length, data.item)}, rich in ${dataset.has_labels ? "failures" : "doubtful ones"}. Its figures use them all.` : "",
  ].join("");
}

// Shows a view in the panel, or closes the panel if there is none.
function showInPanel(view) {
  panel.hidden = !view;
  if (search.value !== (state.search ?? "")) search.value = state.search ?? "";
  if (!view) {
    if (listed) (opener ?? search).focus({ preventScroll: true });
    listed = opener = null;
    return;
  }
  const { dataset, systems } = view;
  const key = JSON.stringify([dataset.name, systems, state.examples, state.search, state.outcome]);
  if (key === listed?.key) return;
  const terms = termsOf(state.search);
  const found = inOrder(view).filter((example) => hasTerms(example, systems, terms));
  const outcomes = outcomesOf(view);
  const chosen = picked(outcomes, state.outcome);
  const chips = panel.querySelector(".outcomes");
  while (chips.children.length > outcomes.length) chips.lastChild.remove();
  outcomes.forEach((outcome, number) => {
    // Chips are reused, so that the one that was pressed keeps the focus.
    const chip = chips.children[number] ?? chips.appendChild(button({}, () => go({ outcome: number || null })));
    chip.textContent = `${outcome.title} (${count(found.filter(outcome.holds).length)})`;
    chip.ariaPressed = outcome === chosen;
  });
  const whose = systems.map((system) => dataset.systems[system]).join(view.isShared ? ", " : " against ");
  panel.querySelector("h2").textContent = view.title;
  panel.querySelector(".whose").textContent = data.datasets.length > 1 ? `${whose}, on ${dataset.name}` : whose;
  listed = { key, view, examples: found.filter(chosen.holds), shown: PAGE_SIZE };
  drawList();
  panel.scrollTop = 0;
}

// Returns an example as [heading, value] pairs, for a spreadsheet.
function cellsOf({ dataset, systems }, example) {
  const ofOutput = (system) => {
    const { passages, failed, score, confidence, withheld } = example.outputs[system];
    const cells = [
      ...passages.map((passage) => [passage.title, wholeText(passage)]),
      dataset.is_graded ? ["Correct", !failed] : [dataset.metrics[0].title, score],
      ["Confidence", confidence],
      ["Withheld", withheld || null],
    ];
    return cells.map(([heading, value]) => [systems.length > 1 ? `${dataset.systems[system]}: ${heading}` : heading, value]);
  };
  const given = example.passages.map((passage) => [passage.title, wholeText(passage)]);
  return [["Id", example.id], ...given, ...systems.flatMap(ofOutput), ...Object.entries(example.columns)].filter(([, value]) => value !== null);
}

function download() {
  const rows = listed.examples.map((example) => {
    const row = new Map();
    for (const [heading, value] of cellsOf(listed.view, example)) row.set(heading, row.has(heading) ? `${row.get(heading)}\n\n${value}` : value);
    return row;
  });
  const headings = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  // The apostrophe keeps a spreadsheet from running a text as a formula.
  const cell = (value = "") => (typeof value === "string" ? `"${value.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"` : value);
  const lines = [headings, ...rows.map((row) => headings.map((heading) => row.get(heading)))].map((cells) => `${cells.map(cell).join()}\r\n`);
  // Excel reads UTF-8 only after a byte order mark.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  make("a", { href, download: "examples.csv" }).click();
  URL.revokeObjectURL(href);
}

// The panel covers other controls, so Tab goes round the search and the panel alone.
function keepFocusInside(event) {
  const stops = [search, ...panel.querySelectorAll("button, [tabindex]")].filter((element) => element.offsetParent);
  const at = stops.indexOf(document.activeElement);
  const next = at < 0 ? (event.shiftKey ? 0 : 1) : at + (event.shiftKey ? -1 : 1);
  stops.at(next % stops.length).focus();
  event.preventDefault();
}

search.addEventListener("input", () => go({ examples: state.examples ?? "all", search: search.value }));
panel.querySelector(".close").addEventListener("click", closeExamples);
panel.querySelector(".download").addEventListener("click", download);
panel.querySelector(".more").addEventListener("click", (event) => {
  listed.shown += PAGE_SIZE;
  drawList();
  if (event.target.hidden) panel.focus({ preventScroll: true });
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeExamples();
  if (event.key === "Tab" && listed) keepFocusInside(event);
});
