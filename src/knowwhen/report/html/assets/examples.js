// One example, with the output of each system. `terms` are the words of a search.

const LONGEST_SHOWN = 900;

// Returns an excerpt as nodes. What is marked stays in view, and its two sides share the length.
function withMark({ text, marked = "", after = "" }, terms = []) {
  const side = (part) => abridged(part, LONGEST_SHOWN / (marked ? 2 : 1), terms);
  return [...side(text), marked && make("mark", {}, ...abridged(marked, LONGEST_SHOWN, terms)), ...side(after)];
}

function describeSentence({ confidence, calibrated, doubtful, is_wrong: isWrong }) {
  const figure = calibrated ? `${percent(confidence)} likely to be right` : `Outranks ${percent(confidence)} of sentences`;
  return [figure, doubtful && "doubtful", isWrong && "marked as wrong"].filter(Boolean).join(" · ");
}

// Returns a text with its sentences shaded. A click on one shows its evidence in `detail`.
function shadedText(text, sentences, detail, terms) {
  const characters = [...text]; // Offsets count code points.
  const between = (start, end) => withMatches(characters.slice(start, end).join(""), terms);
  const spans = sentences.map((sentence) => {
    const className = `sentence${sentence.doubtful ? " doubtful" : ""}${sentence.is_wrong ? " marked" : ""}`;
    const span = make("span", { className, role: "button", tabIndex: 0, ariaExpanded: false, title: describeSentence(sentence) }, ...between(sentence.start, sentence.end));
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
  return [...spans.flatMap((span, number) => [...gapBefore(number), span]), ...gapBefore(spans.length)];
}

function drawPassage(passage, terms, ...more) {
  const { title, text, marked, sentences } = passage;
  const detail = sentences && make("blockquote", { className: "evidence", hidden: true });
  const body = sentences ? shadedText(text, sentences, detail, terms) : withMark(passage, terms);
  const content = text || marked ? make("bdi", {}, ...body) : make("i", {}, "(empty)");
  return [make("dt", {}, title), make("dd", { dir: "auto" }, content, ...more, detail)];
}

function drawOutput(dataset, output, { calibrated }, name, terms) {
  const metric = dataset.metrics[0];
  // A hit needs no score beside it. Ranks and log-probabilities are the output itself.
  const isPlain = metric.kind !== "amount" || metric.better === "lower" || output.score === null;
  const facts = [
    dataset.is_graded && (output.failed ? "✗ wrong" : "✓ right"),
    !isPlain && `${metric.title} ${shown(metric, output.score)}`,
    output.confidence !== null && (calibrated ? `confidence ${percent(output.confidence, 1)}` : `score ${output.confidence.toFixed(3)}`),
    output.withheld && "withheld",
  ];
  const tone = output.failed ? "wrong" : dataset.is_graded ? "right" : "";
  const note = make("span", { className: `facts ${tone}` }, facts.filter(Boolean).join(" · "));
  const [first, ...others] = output.passages;
  return [...drawPassage({ ...first, title: name ?? first.title }, terms, note), ...others.flatMap((passage) => drawPassage(passage, terms))];
}

function drawExample(dataset, example, systems, terms = []) {
  const name = (system) => (systems.length > 1 ? dataset.systems[system] : null);
  const rows = [
    ...example.passages.flatMap((passage) => drawPassage(passage, terms)),
    ...systems.flatMap((system) => drawOutput(dataset, example.outputs[system], systemsOn(dataset)[system], name(system), terms)),
  ];
  const matching = Object.entries(example.columns).filter(([, text]) => matchesIn(text, terms).length);
  const columns = matching.flatMap(([title, text]) => drawPassage({ title, text }, terms));
  const id = withMatches(example.id, example.is_named ? terms : []);
  return make("li", {}, make("small", { dir: "auto" }, ...id), make("dl", {}, ...rows, ...columns));
}
