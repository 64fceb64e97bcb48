"use strict";

// What every page's scripts share: its data, and ways to make elements and to write numbers.

const data = JSON.parse(document.getElementById("data").textContent);
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

// Makes an element. Strings become text nodes, so nothing from a file is ever read as markup.
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

function button(properties, onClick, ...children) {
  const element = make("button", { type: "button", ...properties }, ...children);
  element.addEventListener("click", onClick);
  return element;
}

// Writes a metric's value. A gap between percentages is in points, and carries its sign.
function shown(metric, value, isGap = false) {
  if (value === null) return "–";
  const isPercent = metric.digits === null;
  const digits = Math.abs(value) < 1000 ? (metric.digits ?? 1) : 0;
  const text = (isPercent ? 100 * value : value).toLocaleString("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    notation: Math.abs(value) < 1e7 ? "standard" : "scientific",
    signDisplay: isGap ? "exceptZero" : "negative",
  });
  return isPercent && !isGap ? `${text}%` : text;
}

function interval(metric, { low, high }, isGap = false) {
  return low === null ? "" : `${shown(metric, low, isGap).replace("%", "")} to ${shown(metric, high, isGap)}`;
}
