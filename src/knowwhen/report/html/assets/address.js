// What the reader is looking at. It lives in the page's address, so a link or a reload shows the same.

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const hasAddress = window.top === window; // A notebook's frame has none.
let state = hasAddress ? readAddress() : {};

// Returns the item of a list whose position is written in `text`, or else the usual one.
const picked = (list, text, usual = 0) => list[/^\d+$/.test(text) ? text : usual] ?? list[usual];

// Changes the view. Opening the panel makes a step in the history, so that Back closes it.
function go(changes) {
  const wasOpen = "examples" in state;
  state = Object.fromEntries(Object.entries({ ...state, ...changes }).filter(([, value]) => (value ?? "") !== "").map(([name, value]) => [name, `${value}`]));
  const isStep = wasOpen !== "examples" in state;
  if (hasAddress) history[isStep ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams(state)}`);
  document.dispatchEvent(new Event("viewchange"));
}

window.addEventListener("popstate", () => {
  if (hasAddress) state = readAddress();
  document.dispatchEvent(new Event("viewchange"));
});
