// Finding words in examples, whatever their case and accents, and marking them.

const AROUND_A_MATCH = 80;
const searchable = new WeakMap();

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("ς", "σ");
const termsOf = (query = "") => folded(query).split(/\s+/).filter(Boolean);
const wholeText = ({ text, marked = "", after = "" }) => text + marked + after;

// Only what the user's file holds is searched, and not the page's own labels, such as "line 7".
function hasTerms(example, systems, terms) {
  if (!terms.length) return true;
  if (!searchable.has(example)) {
    const joined = (passages, ...more) => folded([...passages.map(wholeText), ...more].join("\n"));
    const given = joined(example.passages, example.is_named ? example.id : "", ...Object.values(example.columns));
    searchable.set(example, { given, outputs: example.outputs.map((output) => joined(output.passages)) });
  }
  const { given, outputs } = searchable.get(example);
  return terms.every((term) => given.includes(term) || systems.some((system) => outputs[system].includes(term)));
}

// Returns the [start, end] of every match in a text, in order.
function matchesIn(text, terms) {
  if (!terms.length) return [];
  let [plain, offset] = ["", 0];
  const starts = []; // For each unit of the folded text, where its character starts.
  for (const character of text) {
    plain += folded(character);
    while (starts.length < plain.length) starts.push(offset);
    offset += character.length;
  }
  const spans = [];
  for (const term of terms) {
    for (let at = plain.indexOf(term); at >= 0; at = plain.indexOf(term, at + term.length)) {
      let end = at + term.length;
      while (starts[end] === starts[end - 1]) end++;
      spans.push([starts[at], starts[end] ?? text.length]);
    }
  }
  return spans.sort(([one], [other]) => one - other);
}

// Returns a text as nodes, with its matches marked.
function withMatches(text, terms) {
  let done = 0;
  const nodes = matchesIn(text, terms).flatMap(([start, end]) => {
    if (end <= done) return [];
    const [before, match] = [text.slice(done, start), text.slice(Math.max(start, done), end)];
    done = end;
    return [before, make("mark", { className: "match" }, match)];
  });
  return [...nodes, text.slice(done)];
}

// Returns a text as nodes, keeping its ends and each term's first match. A click unfolds the rest.
function abridged(text, longest, terms) {
  if (text.length <= longest) return withMatches(text, terms);
  const firstMatches = terms.flatMap((term) => matchesIn(text, [term]).slice(0, 1));
  const around = firstMatches.map(([start, end]) => [start - AROUND_A_MATCH, end + AROUND_A_MATCH]).sort(([one], [other]) => one - other);
  const whole = (offset) => offset + /[\udc00-\udfff]/.test(text[offset] ?? ""); // Never inside a surrogate pair.
  const half = Math.floor(longest / 2);
  const stretches = [[0, half], ...around, [text.length - half, text.length]].map((ends) => ends.map(whole));
  const kept = [];
  for (const [start, end] of stretches) {
    const last = kept.at(-1);
    if (last && start <= last[1]) last.splice(0, 2, Math.max(0, Math.min(start, last[0])), Math.max(end, last[1]));
    else kept.push([start, end]);
  }
  return kept.flatMap(([start, end], number) => {
    const unfold = ({ target }) => target.replaceWith(...withMatches(text.slice(end, kept[number + 1][0]), terms));
    const gap = kept[number + 1] && button({ className: "gap-in-text", ariaLabel: "Show the rest" }, unfold, " […] ");
    return [...withMatches(text.slice(start, end), terms), gap];
  });
}
