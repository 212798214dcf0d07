// What every page starts with. Names only ever become text, never markup.
"use strict";

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en-US");

// With `exact`, an integer that a Number would round is a BigInt, where the browser can tell.
function readData({ exact }) {
  const rounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  const keep = (_, value, context) => (rounded(value) && context ? BigInt(context.source) : value);
  return JSON.parse(byId("data").textContent, exact ? keep : undefined);
}

function bytesText(bytes, digits = 2) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const unit = Math.min(Math.floor(Math.log2(Math.max(Number(bytes), 1)) / 10), units.length - 1);
  return `${+(Number(bytes) / 1024 ** unit).toFixed(digits)} ${units[unit]}`;
}

function append(parent, tag, text = "", properties = {}) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return Object.assign(element, properties);
}

function writeTitle(kind, name) {
  append(byId("title"), "span", `${kind} `);
  byId("title").append(name);
  document.title = byId("title").textContent;
}

// Each fact is [name, value, note], or false.
function writeFacts(facts, list = byId("summary")) {
  list.replaceChildren();
  for (const [name, value, note] of facts.filter(Boolean)) {
    const fact = append(list, "div");
    append(fact, "dt", name);
    append(append(fact, "dd", value), "small", note);
  }
}

function writeDetails(subject, rest) {
  byId("details").replaceChildren();
  append(byId("details"), "strong", subject);
  byId("details").append(rest);
}

// Runs the action of a key that is pressed alone. Keys are in lower case.
function bindKeys(element, actions) {
  element.onkeydown = (event) => {
    const key = event.key.toLowerCase();
    if (!Object.hasOwn(actions, key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[key]();
  };
}
