// The chosen edit: why it was made, what left the prompt, and what stood in its place.
const KINDS = {
  offload: "Tool output was stored, and the model was given a short form of it.",
  mask: "Old tool output was stored, and replaced with stubs.",
  trim: "Earlier messages were stored, and replaced with a note.",
  compact: "Earlier messages were stored, and replaced with a summary.",
  remark: "A line was added to a result.",
  inject: "The catalog added to the prompt.",
  provider: "This was a change on the provider's side.",
};
const LAPSED = "It no longer applied at the last call: the client had rewound, compacted or changed its history.";
const SPANS_SHOWN = 4;
let chosen = -1;

const standsLast = (item) => item.spans.at(-1)?.[1] === calls.length;
const atCall = (edit) => (edit.call ? ` at call ${edit.call}` : "");

function whenShown(edit, item) {
  if (!item.spans.length) return "in no recorded call";
  const spans = item.spans.map(([first, last]) => (first === last ? first : `${first} to ${last}`));
  if (spans.length > SPANS_SHOWN) spans.splice(SPANS_SHOWN - 1, spans.length - SPANS_SHOWN, "…");
  const noun = typeof spans[0] === "number" && spans.length === 1 ? "call" : "calls";
  const verb = edit.mode === "shadow" ? "would have been in" : "in";
  return `${verb} the prompt of ${noun} ${spans.join(", ")}${standsLast(item) ? " (the last)" : ""}`;
}

// The text, with the first match of `pattern` marked.
function marked(text, pattern) {
  const match = pattern?.exec(text);
  if (!match) return [text];
  return [text.slice(0, match.index), html("mark", {}, match[0]), text.slice(match.index + match[0].length)];
}
const textBox = (label, ...children) => html("pre", { tabindex: 0, role: "group", "aria-label": label }, ...children);

function original(edit, ref, pattern) {
  if (edit.mode === "shadow") return [quiet("Shadow mode stores no originals.")];
  if (!originals[ref]) return [quiet(`The store no longer holds ref=${ref}.`)];
  const { parts, clipped, whole, images } = originals[ref];
  const [start, end = []] = parts.map((part) => marked(part, pattern));
  const gap = clipped && html("span", { class: "gap" }, `${counted(clipped, "character")} not on this page`);
  return [
    textBox("The original", ...start, gap, ...end),
    images && quiet(`It also has ${counted(images, "image")}, not shown here.`),
    !whole && quiet("It was over the store's cap, so only its two ends were kept."),
    clipped && quiet(`Its middle is clipped here.${show ? " This prints the rest:" : ""}`),
    show && command(whole ? `${ref} --raw` : ref),
  ];
}

function panes(edit, item, pattern) {
  const isReal = edit.mode === "on";
  let left = isReal ? "What left the prompt" : "What would have left the prompt";
  if (item.again) left = "The original, which an earlier edit had already shortened";
  return html("div", { class: "panes" },
    html("div", {}, html("h3", {}, left), ...item.refs.flatMap((ref) => original(edit, ref, pattern))),
    html("div", {},
      html("h3", {}, `What the model ${isReal ? "saw" : "would have seen"} in its place`),
      textBox(`The ${item.form}`, ...marked(item.shown, pattern)),
    ),
  );
}

// A batch can have hundreds of items, so each is filled in only when it is opened.
function disclosure(edit, item, isOpen, pattern) {
  const when = html("span", { class: "quiet" }, ` · ${item.form} ${whenShown(edit, item)}`);
  const details = html("details", {}, html("summary", {}, item.origin, when));
  const fill = () => details.children.length === 1 && details.append(panes(edit, item, pattern));
  details.addEventListener("toggle", fill);
  details.open = isOpen;
  if (isOpen) fill();
  return details;
}

function choose(index, opened = edits[index].items[0], pattern = null) {
  const edit = edits[index], list = byId("edits"), option = byId(`edit-${index}`);
  byId(`edit-${chosen}`)?.removeAttribute("aria-selected");
  byId(`mark-${chosen}`)?.classList.remove("chosen");
  chosen = index;
  option.setAttribute("aria-selected", true);
  byId(`mark-${index}`)?.classList.add("chosen");
  list.setAttribute("aria-activedescendant", option.id);
  list.scrollTop = clamp(list.scrollTop, option.offsetTop + option.offsetHeight - list.clientHeight, option.offsetTop);
  if (edit.call) moveCursor(edit.call - 1);

  const effects = [
    edit.mode === "shadow" ? "This was in shadow mode, so it was not really done." : KINDS[edit.kind],
    edit.freed && `That ${edit.mode === "shadow" ? "would have " : ""}freed about ${counted(edit.freed, "token")}.`,
    edit.thinking && `Blocks of the model's earlier thinking given up: ${edit.thinking}.`,
    edit.lapsed && LAPSED,
  ];
  const howMany = edit.items.length > 1 && html("span", { class: "quiet" }, ` · ${edit.items.length} replaced`);
  byId("detail").replaceChildren();
  filled(byId("detail"), {}, [
    html("h2", {}, html("i", { class: `mark ${edit.kind}` }), ` ${edit.kind}${atCall(edit)}`, howMany),
    html("p", {}, html("b", {}, "Why: "), `${edit.reason}.`),
    quiet(effects.filter(Boolean).join(" ")),
    edit.added && textBox("What was added", edit.added),
    ...edit.items.map((item) => disclosure(edit, item, item === opened, pattern)),
  ]);
  for (const mark of document.querySelectorAll("#detail mark")) mark.parentNode.scrollTop = mark.offsetTop - 60;
}

// Chooses an edit from elsewhere on the page, and takes the reader to it.
function reveal(index, item, pattern) {
  choose(index, item, pattern);
  const opened = document.querySelector("#detail details[open]");
  (opened?.firstChild ?? byId("edits")).focus({ preventScroll: true });
  (opened ?? byId("detail")).scrollIntoView({ block: "nearest" });
}

if (edits.length) {
  onKeys(byId("edits"), { ArrowUp: -1, ArrowDown: 1 }, () => chosen, edits.length, choose);
  [...byId("edits").children].forEach((option, index) => option.addEventListener("click", () => choose(index)));
  choose(edits.reduce((most, edit, index) => (edit.freed > edits[most].freed ? index : most), 0));
}
