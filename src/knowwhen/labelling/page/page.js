// Users' text only ever reaches the page through `textContent`.
const $ = (selector) => document.querySelector(selector);
const ROLES = new Map([["user", "User"], ["assistant", "Assistant"], ["system", "Instructions"], ["tool", "Tool"]]);
const BUTTON_OF_KEY = new Map([["r", "#right"], ["y", "#right"], ["w", "#wrong"], ["n", "#wrong"], ["s", "#skip"], ["u", "#undo"]]);
// No one reads an answer this fast, so a click that comes sooner was meant for the one before.
const SETTLING_MILLISECONDS = 350;
const CHECK_MILLISECONDS = 2000;
const STOPPED = "The program behind this page has stopped, or cannot be reached. Your earlier verdicts are saved. This page goes on when the program is back.";
const FINISH_EARLY = "Finish now? Your verdicts are saved, but the page will stop until it is started again. For a break, just leave it open.";

let state = null;
let isBusy = false;
let isFinished = false;
const given = []; // The note and marks of each verdict given here, which an undo brings back.

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function text(tag, content) {
  return Object.assign(element(tag, "text"), { textContent: content, dir: "auto" });
}

function fillList(selector, items) {
  $(selector).replaceChildren(...items);
  return items.length > 0;
}

function message({ role, text: content }) {
  const name = element("b", "", ROLES.get(role) ?? role);
  return element("li", ROLES.has(role) ? role : "", name, text("p", content));
}

const sentences = () => [...document.querySelectorAll(".sentence")];
const markedSentences = () => sentences().flatMap((each, number) => (each.ariaChecked === "true" ? [number] : []));

function setMarks(numbers) {
  sentences().forEach((each, number) => (each.ariaChecked = numbers.includes(number)));
  $("#right").disabled = numbers.length > 0;
}

function markable(content, number) {
  const made = Object.assign(element("span", "sentence", content), { role: "checkbox", tabIndex: 0, title: "Mark as wrong" });
  const toggle = () => {
    const marked = markedSentences();
    setMarks(marked.includes(number) ? marked.filter((other) => other !== number) : [...marked, number]);
  };
  // Selecting words to copy them marks nothing.
  made.addEventListener("click", () => getSelection().isCollapsed && toggle());
  made.addEventListener("keydown", (event) => {
    if (event.key !== " " && event.key !== "Enter") return;
    event.preventDefault();
    toggle();
  });
  return made;
}

function showAnswer({ answer, sentences: spans }) {
  const characters = [...(answer.trim() ? answer : "")]; // Spans count code points.
  const between = (start, end) => characters.slice(start, end).join("");
  const pieces = spans.flatMap(([start, end], number) => [between(spans[number - 1]?.[1] ?? 0, start), markable(between(start, end), number)]);
  $("#answer p").replaceChildren(...[...pieces, between(spans.at(-1)?.[1] ?? 0)].filter(Boolean));
  $("#marking").hidden = !spans.length;
  setMarks([]);
}

function showExhibit(exhibit) {
  const items = (texts) => texts.map((content) => text("li", content));
  $("#conversation").hidden = !fillList("#conversation ol", exhibit.conversation.map(message));
  $("#tools").hidden = !fillList("#tools ul", items(exhibit.tools));
  $("#steps").hidden = !fillList("#steps ol", exhibit.steps.map(message));
  $("#passages").hidden = !fillList("#passages ol", items(exhibit.passages));
  $("#references").hidden = !fillList("#references ul", items(exhibit.references));
  $("#question ul").hidden = !fillList("#question ul", items(exhibit.choices));
  $("#question p").textContent = exhibit.question;
  $("#reasoning p").textContent = exhibit.reasoning;
  $("#reasoning").hidden = !exhibit.reasoning;
  showAnswer(exhibit);
  $("#place").textContent = exhibit.place;
  $("#passages").scrollTop = 0;
  $("#exhibit").animate({ opacity: [0.3, 1] }, SETTLING_MILLISECONDS);
  scrollTo(0, 0);
  // After a long conversation, start where the question is.
  if ($("#question").getBoundingClientRect().top > innerHeight / 2) $("#question").scrollIntoView();
}

function showEnding(title, sentence) {
  $("#ending h1").textContent = title;
  $("#ending p").textContent = sentence;
}

function show(next) {
  const isNew = next.turn !== state?.turn;
  const isSameAnswer = JSON.stringify(next.exhibit) === JSON.stringify(state?.exhibit);
  state = next;
  const isAsking = Boolean(state.exhibit) && !isFinished;
  $("#progress").textContent = state.progress.sentence;
  $("#bar").value = state.progress.share;
  $("#skip-warning").textContent = state.skip_warning;
  $("#undo").disabled = !state.can_undo;
  $("#exhibit").hidden = !isAsking;
  $("#ending").hidden = isAsking;
  for (const part of document.querySelectorAll(".asking")) part.hidden = !isAsking;
  for (const part of ["footer", "#labeller", "#finish-now"]) $(part).hidden = isFinished;
  $("#finish").hidden = !isAsking;
  if (isFinished) showEnding("Thank you", "Your verdicts are saved. You can close this page.");
  else if (!isAsking) showEnding("That was the last one", "Press Finish to hand in your verdicts.");
  if (!isSameAnswer) $("#note").value = "";
  if (!isNew) return;
  if (isAsking) showExhibit(state.exhibit);
  // The focus leaves the buttons, or the space bar would give a verdict instead of scrolling.
  $(isAsking ? "#exhibit" : "#ending").focus({ preventScroll: true });
}

function showProblem(sentence) {
  $("#problem").textContent = sentence;
  $("#problem").hidden = !sentence;
  if (sentence) $("#saved").textContent = "";
}

/** Call the program, show what it says, and tell whether it did as it was asked. */
async function call(route, body) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${location.hash.slice(1)}` };
  let response, reply;
  try {
    response = await fetch(route, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
    reply = await response.json();
  } catch {
    showProblem(STOPPED);
    document.body.classList.add("stopped");
    return false;
  }
  document.body.classList.remove("stopped");
  if (reply.problem) {
    showProblem(reply.problem);
    return false;
  }
  isFinished = route === "finish";
  show(reply);
  showProblem(response.ok ? "" : "That was not counted, as the work had moved on in another window. This is where it stands now.");
  return response.ok;
}

/** Run one call at a time, and then wait until the person can have seen its result. */
async function alone(work) {
  if (isBusy || isFinished) return;
  isBusy = true;
  document.body.setAttribute("aria-busy", true);
  await work();
  setTimeout(() => {
    isBusy = false;
    document.body.setAttribute("aria-busy", false);
  }, SETTLING_MILLISECONDS);
}

const refresh = () => alone(() => call("state"));

/** Notice when the program stops or is back. In between, the answer being read must not change. */
async function checkConnection() {
  if (isFinished) return;
  const isReached = await fetch("./").then((response) => response.text(), () => false);
  if (!isReached || document.body.classList.contains("stopped")) refresh();
}

async function mark(correct, saved) {
  const note = $("#note").value;
  const labeller = $("#labeller").value;
  const marked = markedSentences();
  if (!(await call("mark", { turn: state.turn, correct, note, labeller, wrong_sentences: marked }))) return;
  given.push({ note, marked });
  $("#note").value = "";
  $("#saved").textContent = saved;
}

async function undo() {
  if (!(await call("undo", { turn: state.turn }))) return;
  const { note = "", marked = [] } = given.pop() ?? {};
  $("#note").value = note;
  setMarks(marked);
  $("#saved").textContent = "Taken back. Here is that answer again.";
}

const finish = () => call("finish", { turn: state.turn });
const ACTIONS = {
  "#right": () => mark(true, "Saved the previous answer as right."),
  "#wrong": () => mark(false, "Saved the previous answer as wrong."),
  "#skip": () => mark(null, "Skipped the previous answer."),
  "#undo": undo,
  "#finish": () => confirm(FINISH_EARLY) && finish(),
  "#finish-now": finish,
};
for (const [selector, action] of Object.entries(ACTIONS)) {
  // `detail` counts the clicks of a double click, however slowly the system lets them come.
  $(selector).addEventListener("click", (event) => state && event.detail < 2 && alone(action));
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target instanceof HTMLInputElement) {
    if (event.key === "Enter" || event.key === "Escape") $("#exhibit").focus({ preventScroll: true });
    return;
  }
  // On a keyboard without Latin letters, a key counts by its place.
  const key = (/^[^\x00-\x7f]$/u.test(event.key) ? event.code.replace("Key", "") : event.key).toLowerCase();
  if (key === "c") {
    event.preventDefault();
    $("#note").focus();
  }
  const button = BUTTON_OF_KEY.has(key) && $(BUTTON_OF_KEY.get(key));
  if (button && !button.hidden && !event.repeat) button.click();
});

$("#labeller").addEventListener("input", () => localStorage.setItem("labeller", $("#labeller").value));
addEventListener("hashchange", () => location.reload());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(checkConnection, CHECK_MILLISECONDS);

await refresh();
$("#labeller").value = state?.labeller || (localStorage.getItem("labeller") ?? "");
