// What the other scripts share. They are joined into one module, in the order that page.py gives.
const byId = (id) => document.getElementById(id);
const { calls, edits, originals, show, inTokens } = JSON.parse(byId("facts").textContent);

const number = (value) => Math.round(value).toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// A string among the children becomes a text node, so no output is ever parsed as HTML.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const quiet = (text) => html("p", { class: "quiet" }, text);
const command = (words) => html("pre", { class: "command" }, `${show} ${words}`);

// Calls `go` with the index that an arrow key, Page Up, Page Down, Home or End leads to.
function onKeys(element, arrows, current, length, go) {
  const steps = { ...arrows, PageUp: -10, PageDown: 10, Home: -length, End: length };
  element.addEventListener("keydown", (event) => {
    if (!(event.key in steps) || event.altKey || event.metaKey) return;
    event.preventDefault();
    go(clamp(current() + steps[event.key], 0, length - 1));
  });
}
