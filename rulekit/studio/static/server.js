// Talks to the server: questions, steps, progress, and changes that another tab has made.

import { $, fileLink, fill, flags, html, say, word } from "./dom.js";
import { setBook, store } from "./store.js";

const IDLE_POLL_MS = 2000;
const BUSY_POLL_MS = 300;
const MESSAGE_MS = 8000;

let waiting = 0; // requests that have no answer yet
const pending = new Map(); // the changes that have no answer yet, oldest first
let pollTimer, messageTimer;

class Refusal extends Error {}

async function request(route, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${route}`, options).catch(() => null);
  // A studio that was started again has another token, and refuses this page.
  if (!response || response.status === 403) {
    say($("#notice"), word("offline"));
    throw new Refusal(word("offline"));
  }
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  if (response.status === 409) await refresh();
  if (!response.ok) throw Object.assign(new Refusal(answer.error), { isStale: response.status === 409 });
  return answer;
}

/** Send a request about the book that is on screen. The server refuses it if the book has moved on. */
async function post(route, body) {
  if (!waiting++) pollIn(BUSY_POLL_MS);
  try {
    return await request(route, { revision: store.book.revision, ...body });
  } finally {
    if (!--waiting) showProgress(null);
  }
}

/**
 * Make a function that asks questions of one kind, one at a time. Only the latest matters, so one
 * that is overtaken is never sent or never answered. Errors are shown in `place`.
 */
export function asker(route, place, { onAnswer, onError = () => {} }) {
  let latest = null;
  let isAsking = false;
  return async function ask(question) {
    latest = question; // null withdraws the question
    if (isAsking) return;
    isAsking = true;
    while (latest) {
      const asked = latest;
      const outcome = await post(route, asked).catch((error) => error);
      if (asked !== latest) continue;
      latest = null;
      const failed = outcome instanceof Error;
      say(place, failed ? outcome.message : "");
      if (failed) onError();
      else onAnswer(outcome, asked);
    }
    isAsking = false;
  };
}

/**
 * Make a step, undo, redo or save, once the earlier ones are done. An error is shown in `place`, or
 * else over the tree. A step is for the tree on screen, and asking for it again makes it only once.
 */
export function change(route, step = null, place = null) {
  const body = step ? { ...step, revision: store.book.revision } : {};
  const key = step ? JSON.stringify(body) : Symbol(route);
  if (pending.has(key)) return pending.get(key);
  const done = Promise.allSettled(pending.values())
    .then(() => !$(`#${route}`)?.disabled && send(route, body, place))
    .finally(() => {
      pending.delete(key);
      if (!pending.size) document.body.removeAttribute("aria-busy");
    });
  pending.set(key, done);
  document.body.setAttribute("aria-busy", "true");
  return done;
}

async function send(route, body, place) {
  try {
    const { book, message } = await post(route, body);
    setBook(book);
    showMessage(message);
    return true;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (place && !error.isStale) say(place, error.message);
    else showMessage({ text: error.message, isError: true });
    return false;
  }
}

export async function refresh() {
  setBook(await request("book"));
}

function showMessage({ text, effect, flags: cautions = [], links = [], isError = false }) {
  const box = $("#message");
  fill(
    box.firstElementChild,
    html("p", {}, text),
    effect && html("small", {}, effect),
    links.length && html("p", { class: "links" }, links.map(fileLink)),
    flags(cautions),
  );
  box.classList.toggle("failed", isError);
  box.hidden = false;
  clearTimeout(messageTimer);
  const needsReading = isError || cautions.length || links.length;
  if (!needsReading) messageTimer = setTimeout(() => (box.hidden = true), MESSAGE_MS);
}

function showProgress(progress) {
  $("#progress").hidden = !progress;
  if (!progress) return;
  $("#progress span").textContent = progress.label || word("working");
  const bar = $("#progress progress");
  if (progress.total) Object.assign(bar, { max: progress.total, value: progress.done });
  else bar.removeAttribute("value");
}

function pollIn(delay) {
  clearTimeout(pollTimer);
  pollTimer = setTimeout(poll, delay);
}

async function poll() {
  try {
    const status = await request("status");
    showProgress(waiting ? (status.progress ?? {}) : null);
    const isBehind = status.revision !== store.book?.revision || status.isSaved !== store.book.isSaved;
    if (isBehind && !waiting) await refresh();
    say($("#notice"), store.book?.warning);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  } finally {
    pollIn(waiting ? BUSY_POLL_MS : IDLE_POLL_MS);
  }
}

export function connect() {
  $("#message button").addEventListener("click", () => ($("#message").hidden = true));
  // By the second click of a double click, a step's button may be another's, or be for another tree.
  const ignoreSecondClick = (event) => {
    if (event.detail < 2 || !event.target.closest("#summary button, .actions button, #save")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener("click", ignoreSecondClick, { capture: true });
  window.addEventListener("focus", () => pollIn(0));
  return poll();
}
