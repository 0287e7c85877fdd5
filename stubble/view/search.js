// Whether the model could still see a text. The page lacks the messages that stayed, so it never says a plain "no".
const HITS_SHOWN = 50, CHARS_AROUND = 70, TYPING_PAUSE_MS = 120;
const STAYED = "It may be in one of the messages that stayed in the prompt, which this page does not hold.";
const forShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const everything = edits.flatMap((edit, index) => edit.items.map((item) => ({ edit, index, item })));

// It ignores letter case, and how words are spaced or wrapped.
const patternOf = (text) => new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "i");

function excerpt(text, pattern) {
  const [before, mark, after] = marked(text, pattern);
  return html("code", {}, before.slice(-CHARS_AROUND), mark, after.slice(0, CHARS_AROUND));
}

// Newest first, after those that the last prompt held. `isShown` tells a replacement's text from an original's.
function hitsOf(pattern) {
  const hits = [];
  for (const each of everything) {
    const { edit, item } = each, isReal = edit.mode === "on";
    const parts = item.again || !isReal ? [] : item.refs.flatMap((ref) => originals[ref]?.parts ?? []);
    const text = parts.find((part) => pattern.test(part));
    if (text) hits.push({ ...each, text, isShown: false, isSeen: false });
    if (pattern.test(item.shown)) hits.push({ ...each, text: item.shown, isShown: true, isSeen: standsLast(item) });
  }
  return hits.reverse().sort((a, b) => b.isSeen - a.isSeen);
}

// A heading, and the facts behind it.
function verdict(hits) {
  const last = `the last call (${calls.length})`, [first] = hits;
  if (!first) return ["Not found on this page.", STAYED];
  if (calls.at(-1)?.mode === "shadow") {
    return [`stubble hid nothing from ${last}, which was in shadow mode.`, "These edits hold the text."];
  }
  if (first.isSeen) return [`Yes. The model could see it at ${last}.`, `It is in the ${first.item.form} made${atCall(first.edit)}.`];
  const sent = hits.filter(({ edit }) => edit.call && edit.mode === "on");
  if (!sent.length) return ["Found, but only in edits that no recorded call was sent with.", STAYED];

  const removal = sent.find((hit) => !hit.isShown);
  const until = sent.reduce((most, hit) => Math.max(most, (hit.isShown && hit.item.spans.at(-1)?.[1]) || 0), 0);
  const facts = [
    removal && `It was last taken out${atCall(removal.edit)}.`,
    until && `A preview, stub or note showed it until call ${until}.`,
    removal?.edit.lapsed && "The client has since changed its history, which may have brought it back.",
    sent.some((hit) => hit.item.form === "pointers") && "It was in a repeat, whose earlier copy may have stayed.",
    STAYED,
  ];
  return [`No preview, stub or note showed it at ${last}.`, facts.filter(Boolean).join(" ")];
}

function coverage(text) {
  const real = everything.filter(({ edit }) => edit.mode === "on");
  const refs = [...new Set(real.flatMap(({ item }) => item.refs))], held = refs.filter((ref) => originals[ref]);
  const clipped = held.filter((ref) => originals[ref].clipped || !originals[ref].whole).length;
  const gaps = [
    clipped && `the middle of ${counted(clipped, "long original")}`,
    held.length < refs.length && `${counted(refs.length - held.length, "original")} that the store no longer holds`,
    real.length < everything.length && "the originals of shadow mode, which stores none",
  ].filter(Boolean);
  let words = `Searched ${counted(held.length, "original")} and every preview, stub and note.`;
  if (gaps.length) words += ` Not searched: ${gaps.join("; ")}.`;
  if (!show || !held.length) return [quiet(words)];
  return [quiet(`${words} This searches all that is stored:`), command(`--search=${forShell(text)}`)];
}

function hitButton({ edit, index, item, text, isShown }, pattern) {
  const place = isShown ? `Its ${item.form}, ${whenShown(edit, item)}` : `Taken out${atCall(edit)}`;
  const heading = html("span", {}, html("i", { class: `mark ${edit.kind}` }), ` ${item.origin} · `, html("b", {}, place));
  const button = html("button", {}, heading, excerpt(text, pattern));
  button.addEventListener("click", () => reveal(index, item, pattern));
  return button;
}

function search() {
  const text = byId("query").value.trim();
  byId("verdict").replaceChildren();
  byId("hits").replaceChildren();
  if (!text) return;
  const pattern = patternOf(text), hits = hitsOf(pattern), [heading, facts] = verdict(hits);
  byId("verdict").append(html("p", {}, html("b", {}, heading), ` ${facts}`), ...coverage(text));
  byId("hits").append(...hits.slice(0, HITS_SHOWN).map((hit) => hitButton(hit, pattern)));
  if (hits.length > HITS_SHOWN) byId("hits").append(quiet(`And ${number(hits.length - HITS_SHOWN)} more.`));
}

let pause;
byId("query").addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(search, TYPING_PAUSE_MS);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === byId("query")) return;
  event.preventDefault();
  byId("query").focus();
});
