// The sets of examples that a reader can open. A view is {title, dataset, systems, holds}:
// `systems` are positions in the dataset's list, and `holds` tells whether an example belongs.

const systemsOn = (dataset) => data.systems.filter((system) => system.dataset === dataset.name);
const isColumn = (feature) => feature.name.startsWith("column:");
const titleOf = (feature) => (isColumn(feature) ? feature.title : feature.title[0].toUpperCase() + feature.title.slice(1));

// Returns a test of whether an example is in one of a feature's buckets, for any of the systems.
function inBuckets(dataset, name, buckets, systems) {
  const position = dataset.features.findIndex((feature) => feature.name === name);
  const forSystem = (bucket, system) => (Array.isArray(bucket) ? bucket[system] : bucket);
  return (example) => systems.some((system) => buckets.includes(forSystem(example.buckets[position], system)));
}

// Returns the view that a name such as "bucket-2-0" stands for. An unknown name gives every example.
function viewNamed(name, dataset, system, pair) {
  const [kind, ...texts] = name.split("-");
  const [first, second] = texts.map(Number);
  const { findings, confusion } = systemsOn(dataset)[system];
  const view = (title, holds, systems = [system]) => ({ title, dataset, systems, holds, isShared: kind === "shared" });
  const feature = dataset.features[first];
  if ((kind === "bucket" || (kind === "gap" && pair)) && feature?.labels[second] !== undefined) {
    const systems = kind === "gap" ? pair : [system];
    return view(`${titleOf(feature)}: ${feature.labels[second]}`, inBuckets(dataset, feature.name, [second], systems), systems);
  }
  if (kind === "finding" && findings[first]) {
    const { conditions } = findings[first];
    const tests = conditions.map((condition) => inBuckets(dataset, condition.feature, condition.buckets, [system]));
    return view(`Where ${conditions.map((condition) => condition.phrase).join(" and ")}`, (example) => tests.every((test) => test(example)));
  }
  if (kind === "cell" && confusion?.counts[first]?.[second]) {
    const holds = (example) => example.outputs[system].cell?.join() === [first, second].join();
    return view(`Gold: ${confusion.labels[first]}. Predicted: ${confusion.labels[second]}`, holds);
  }
  if (kind === "shared") return view("Where every system fails", (example) => example.outputs.every((output) => output.failed), [...dataset.systems.keys()]);
  return view("Examples", () => true);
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

// Returns the filters that a view offers, each with a `title` and a test, `holds`.
function outcomesOf({ dataset, systems, isShared }) {
  const filter = (title, holds) => ({ title, holds });
  const all = filter("All", () => true);
  if (isShared) return [all];
  if (systems.length === 2) {
    const ahead = (one, other) =>
      filter(`${dataset.systems[one]} is better`, ({ outputs }) => loss(dataset, outputs[one]) < loss(dataset, outputs[other]));
    return [all, ahead(systems[0], systems[1]), ahead(systems[1], systems[0])];
  }
  const [failed, passed] = dataset.is_graded ? ["Wrong", "Right"] : [dataset.has_labels ? "Lowest quarter" : "Doubtful", "The rest"];
  const fails = (example) => example.outputs[systems[0]].failed;
  return [all, filter(failed, fails), filter(passed, (example) => !fails(example))];
}
