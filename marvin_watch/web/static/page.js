// Keeps the page current, and sends its forms without leaving it. Everything also works without this file.
"use strict";

const PATIENCE = 15000;
const SETTLE = 1500; // After an action, a tap this soon was meant for the button that stood there before.
const lost = document.getElementById("lost");
const answer = document.getElementById("answer");
const clock = document.getElementById("clock");
const text = document.getElementById("text");
const project = document.body.dataset.project;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
let heard = Date.now();
let latest = 0;
let timer, answerTimer;

// A browser may forbid storage. The page then only forgets.
function recall(storage, key) {
  try {
    return JSON.parse(window[storage].getItem(key));
  } catch {
    return null;
  }
}

function keep(storage, key, value) {
  try {
    value === null ? window[storage].removeItem(key) : window[storage].setItem(key, JSON.stringify(value));
  } catch {}
}

// Updating

const followed = () => document.querySelector("[data-follow]")?.dataset.follow;
const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

function morph(part, fresh) {
  const isSelectedEntry = (node) => node.matches?.(".log li") && getSelection().containsNode(node, true);
  const callbacks = {
    beforeAttributeUpdated: (name) => name !== "open", // What is open is the reader's choice.
    beforeNodeRemoved: (node) => getSelection().isCollapsed || !isSelectedEntry(node),
  };
  Idiomorph.morph(part, fresh, { callbacks });
}

// Returns a function that scrolls the field being typed in, or else what is at the top of the screen, back to where it is.
function holdPlace() {
  const places = all("main [id]").map((element) => ({ element, box: element.getBoundingClientRect() }));
  const inView = places.filter(({ box }) => box.height && box.bottom > 0 && box.top < innerHeight);
  inView.sort((one, other) => Math.abs(one.box.top) - Math.abs(other.box.top) || one.box.height - other.box.height);
  const typing = inView.find(({ element }) => element === text && element === document.activeElement);
  const isAtTop = scrollY === 0 && !typing;
  return () => {
    const anchor = typing ?? inView.find(({ element }) => element.isConnected);
    const moved = anchor && !isAtTop ? anchor.element.getBoundingClientRect().top - anchor.box.top : 0;
    if (moved) scrollBy(0, moved);
  };
}

function show(fresh) {
  const isAtEnd = innerHeight + scrollY > document.documentElement.scrollHeight - 80;
  const putBack = followed() && isAtEnd && getSelection().isCollapsed ? toEnd : holdPlace();
  const focused = document.activeElement;
  for (const entry of all("[data-grows] > li", fresh)) {
    const known = document.getElementById(entry.id);
    known ? morph(known, entry) : document.querySelector("[data-grows]").append(entry);
  }
  for (const part of all("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next) morph(part, next);
  }
  if (focused !== document.activeElement) (document.getElementById(focused.id) ?? focused).focus({ preventScroll: true });
  clock.textContent = fresh.getElementById("clock").textContent;
  document.title = fresh.title;
  putBack();
}

async function refresh() {
  clearTimeout(timer);
  // A diff, a question and a log that has ended stay as they were read.
  if (!document.querySelector("[data-live]:not([data-over])")) return;
  const turn = ++latest;
  const began = Date.now();
  let fresh, why;
  try {
    const asking = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) };
    const reply = await fetch(followed() ?? location.href, asking);
    fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok || !fresh.getElementById("clock")) why = fresh.getElementById("why")?.textContent ?? "Trying again.";
    if (reply.status === 401) why = "Its token has changed. Reload to enter the new one.";
  } catch {
    why = "Trying again.";
  }
  if (turn !== latest) return;
  if (why) {
    lost.textContent = `Lost touch. What you see is from ${clock.textContent}. ${why}`;
    document.title = "Lost touch";
  } else {
    heard = Date.now();
    show(fresh);
  }
  lost.hidden = !why;
  document.body.classList.toggle("stale", Boolean(why));
  const rest = why ? 0 : 5 * (Date.now() - began); // A slow page must not keep its server busy.
  if (!document.hidden) timer = setTimeout(refresh, Math.max(rest, followed() ? 2000 : 4000));
}

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  // A phone that wakes shows last night's page until the answer comes.
  document.body.classList.toggle("stale", Date.now() - heard > PATIENCE);
  refresh();
});

// Sending

function say(message, ok) {
  clearTimeout(answerTimer);
  const asCode = (words) => Object.assign(document.createElement("code"), { textContent: words });
  answer.replaceChildren(...message.split("`").map((words, number) => (number % 2 ? asCode(words) : words)));
  Object.assign(answer, { hidden: false, className: ok ? "" : "failed" });
  if (ok) answerTimer = setTimeout(() => (answer.hidden = true), 10000);
}

// The draft keeps its `once`, by which the server knows a text that it already has.
function keepDraft() {
  keep("localStorage", `draft ${project}`, text.value ? { text: text.value, once: text.form.once.value } : null);
}

function forgetSent(sent) {
  if (text.value.startsWith(sent)) text.value = text.value.slice(sent.length).trimStart();
  text.form.once.value = crypto.getRandomValues(new Uint32Array(2)).join("-");
  keepDraft();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!("send" in form.dataset)) return;
  event.preventDefault();
  const isText = form === text?.form;
  const busy = isText ? form : document.body; // An update would clear the mark from a button's own form.
  if (busy.classList.contains("busy") || (form.dataset.ask && !confirm(form.dataset.ask))) return;
  busy.classList.add("busy");
  const sent = isText && text.value;
  try {
    const body = new URLSearchParams(new FormData(form));
    const address = event.submitter?.getAttribute("formaction") ?? form.action;
    const reply = await fetch(address, { method: "POST", body, signal: AbortSignal.timeout(PATIENCE) });
    const { ok, message } = await reply.json();
    say(message, ok);
    if (ok && isText) forgetSent(sent);
  } catch {
    say("No answer came, so this may not have been done. It is safe to send again.", false);
  }
  if (isText) busy.classList.remove("busy");
  await refresh();
  if (!isText) setTimeout(() => busy.classList.remove("busy"), SETTLE);
});

if (text) {
  const draft = recall("localStorage", `draft ${project}`);
  if (draft) [text.value, text.form.once.value] = [draft.text, draft.once];
  text.addEventListener("input", keepDraft);
}

// Coming back

const view = () => `view ${location.pathname}${location.search}`;

addEventListener("pagehide", () => {
  keep("sessionStorage", view(), { open: all("details[open]").map((each) => each.id), scrollY });
  if (project) keep("sessionStorage", `last ${project}`, location.pathname + location.search);
});

document.addEventListener("click", (event) => {
  if (event.target.closest("#answer")) answer.hidden = true;
  const link = event.target.closest("[data-back]");
  const last = link && recall("sessionStorage", `last ${link.getAttribute("href")}`);
  if (last) {
    link.href = last;
    keep("sessionStorage", "returning", true);
  }
});

function arrive() {
  const hasBeenHere = recall("sessionStorage", "returning") || performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  const before = hasBeenHere && !followed() && recall("sessionStorage", view());
  keep("sessionStorage", "returning", null);
  if (before) {
    history.scrollRestoration = "manual";
    for (const details of all("details")) details.open = before.open.includes(details.id);
    scrollTo(0, before.scrollY);
  } else if (followed() && !location.search) {
    toEnd();
  } else {
    document.querySelector("details:target")?.setAttribute("open", "");
  }
}

// The answer to a form is shown once, and not at each return.
const address = new URL(location);
address.searchParams.delete("done");
history.replaceState(null, "", address);
addEventListener("load", arrive);
timer = setTimeout(refresh, 2000);
