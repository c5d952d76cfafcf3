// Keeps the page current, and sends its forms without leaving it. Everything also works without this file.
"use strict";

const PATIENCE = 15000;
const lost = document.getElementById("lost");
const answer = document.getElementById("answer");
const toggled = new Map(); // What the reader has opened or closed, by id.
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.outerHTML]));
let heard = new Date();
let latest = 0;
let timer, answerTimer;

const follows = () => document.querySelector("[data-follow]") !== null;
const toEnd = () => scrollTo(0, document.documentElement.scrollHeight);

function swap(fresh) {
  const stayAtEnd = follows() && innerHeight + scrollY > document.documentElement.scrollHeight - 80;
  const selection = getSelection();
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
    if (!next || next.outerHTML === rendered.get(part.id) || isSelected) continue;
    rendered.set(part.id, next.outerHTML);
    for (const details of next.querySelectorAll("details")) details.open = toggled.get(details.id) ?? details.open;
    const focusable = (within) => [...within.querySelectorAll("a, button, summary")];
    const focused = focusable(part).indexOf(document.activeElement);
    const label = document.activeElement.textContent;
    part.replaceWith(next);
    const twin = focusable(next)[focused];
    if (twin?.textContent === label) twin.focus({ preventScroll: true });
  }
  document.title = fresh.title;
  if (stayAtEnd) toEnd();
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  const began = Date.now();
  let fresh, why;
  try {
    const reply = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) });
    fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!reply.ok || !fresh.getElementById("clock")) why = fresh.getElementById("why")?.textContent ?? "Trying again.";
    if (reply.status === 401) why = "Its token has changed. Reload to enter the new one.";
  } catch {
    why = "Trying again.";
  }
  if (turn !== latest) return;
  if (why) {
    const then = heard.toLocaleString([], { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
    lost.textContent = `Lost touch. What you see is from ${then}. ${why}`;
    document.title = "Lost touch";
  } else {
    heard = new Date();
    swap(fresh);
  }
  lost.hidden = !why;
  document.body.classList.toggle("stale", Boolean(why));
  const rest = why ? 0 : 5 * (Date.now() - began); // A slow page must not keep its server busy.
  if (!document.hidden) timer = setTimeout(refresh, Math.max(rest, follows() ? 2000 : 4000));
}

function say(message, ok) {
  clearTimeout(answerTimer);
  Object.assign(answer, { textContent: message, hidden: false, className: ok ? "" : "failed" });
  if (ok) answerTimer = setTimeout(() => (answer.hidden = true), 10000);
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const button = form.querySelector("button");
  event.preventDefault();
  if (form.dataset.ask && !confirm(form.dataset.ask)) return;
  button.disabled = true;
  try {
    const body = new URLSearchParams(new FormData(form));
    const { ok, message } = await (await fetch(form.action, { method: "POST", body })).json();
    say(message, ok);
    if (ok) form.reset();
  } catch {
    say("No answer came, so this may not have been done.", false);
  }
  button.disabled = false;
  refresh();
});

document.addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details) toggled.set(details.id, !details.open);
  if (event.target === answer) answer.hidden = true;
});

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  // A phone that wakes shows last night's page until the answer comes.
  document.body.classList.toggle("stale", new Date() - heard > PATIENCE);
  refresh();
});

if (follows()) toEnd();
timer = setTimeout(refresh, 2000);
