// Small additions to pages that work without them. Each is asked for by a data- attribute.
"use strict";

const REFRESH_MS = 1500;
const root = document.documentElement;
let updatedAt = new Date();
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

// Before the first paint, or the other theme would flash.
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });
}

async function fetchPage(url, options) {
  const response = await fetch(url, options);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function filterRows() {
  for (const box of all("[data-filter]")) {
    const rows = all(box.dataset.filter);
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(box.value.trim().toLowerCase());
    if (rows.length) byId("no-match").hidden = rows.some((row) => !row.hidden);
  }
}

// data-when="type=Cel,Rego" shows an element for those values of a field.
function showChosen() {
  for (const element of all("[data-when]")) {
    const [name, values] = element.dataset.when.split("=");
    element.hidden = !values.split(",").includes(element.closest("form").elements[name].value);
  }
}

// Changes only what differs, so that focus, scrolling and a click under way survive.
function patchChildren(shown, fresh) {
  const [olds, news] = [[...shown.childNodes], [...fresh.childNodes]];
  for (const old of olds.slice(news.length)) old.remove();
  news.forEach((node, index) => {
    const old = olds[index];
    if (!old) return shown.append(node);
    // A form keeps its `once`, or a double click across a refresh would act twice.
    if (old.isEqualNode(node) || (old.name === "once" && node.name === "once")) return;
    if (!node.attributes || old.nodeName !== node.nodeName) return old.replaceWith(node);
    for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of node.attributes) old.setAttribute(name, value);
    patchChildren(old, node);
  });
}

async function refresh() {
  if (!document.hidden) {
    const url = document.querySelector("[data-from]")?.dataset.from ?? location.href;
    const page = await fetchPage(url, { signal: AbortSignal.timeout(10_000) }).catch(() => null);
    const pairs = all("[data-live]").map((region) => [region, page?.getElementById(region.id)]);
    for (const [region, fresh] of pairs) if (fresh) patchChildren(region, fresh);
    if (pairs.every(([, fresh]) => fresh)) updatedAt = new Date();
    byId("offline").hidden = pairs.every(([, fresh]) => fresh);
    byId("offline-since").textContent = updatedAt.toLocaleTimeString();
    filterRows();
  }
  setTimeout(refresh, REFRESH_MS);
}

// Replaces a region by its like in the answer, or else by the answer's error.
async function fill(region, url, options) {
  const asked = (region.asked = {});
  region.classList.add("waiting");
  const page = await fetchPage(url, options).catch(() => null);
  // What it answers has been edited since.
  if (region.asked !== asked) return;
  const ended = page?.querySelector("form[action='/login']");
  const fresh = page?.getElementById(region.id) ?? (ended ? null : page?.getElementById("error"));
  const failure = ended ? "Your session has ended. Sign in again in another tab, or save: what you typed is kept." : "The server did not answer.";
  region.replaceChildren(...(fresh?.childNodes ?? [failure]));
  region.classList.remove("waiting");
}

// An expression and one more check, which must hold whatever the expression says.
function andThen(expression) {
  const code = expression.replace(/("""|'''|"|')(?:\\.|(?!\1)[^])*\1/g, "");
  if (!expression || /(&&|\|\||[(?:])$/.test(code)) return expression && `${expression}\n`;
  if (code.includes("//")) return `(${expression}\n) &&\n`;
  return /\|\||\?/.test(code) ? `(${expression}) &&\n` : `${expression} &&\n`;
}

function clearResults(form) {
  for (const button of all("[data-into]", form)) {
    const region = byId(button.dataset.into);
    region.asked = null;
    region.classList.remove("waiting");
    region.replaceChildren();
  }
}

on("click", "[data-theme-switch]", () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
});

on("click", "[data-into]", (button, event) => {
  event.preventDefault();
  const [region, body] = [byId(button.dataset.into), new URLSearchParams(new FormData(button.form, button))];
  // These may be asked for again, but not by a double click.
  body.delete("once");
  if (event.detail < 2 && !region.classList.contains("waiting")) fill(region, button.formAction, { method: "POST", body });
});

on("click", "[data-insert]", (button) => {
  const box = byId(button.dataset.target);
  const start = andThen(box.value.trim());
  box.value = start + button.dataset.insert;
  clearResults(box.form);
  box.focus();
  const placeholder = button.dataset.insert.indexOf(button.dataset.select);
  if (placeholder >= 0) box.setSelectionRange(start.length + placeholder, start.length + placeholder + button.dataset.select.length);
});

on("click", "[data-check]", (button) => {
  const boxes = all(`[name=${button.dataset.check}]:enabled`);
  const checked = !boxes.every((box) => box.checked);
  for (const box of boxes) box.checked = checked;
});

on("submit", "[data-confirm]", (form, event) => confirm(form.dataset.confirm) || event.preventDefault());
on("input", "[data-filter]", filterRows);
on("change", "form", showChosen);
on("input", "form", clearResults);

// Otherwise Enter would press the form's first button, which saves.
on("keydown", "[data-enter] input", (box, event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  byId(box.closest("[data-enter]").dataset.enter).click();
});

// A page from the browser's memory has forms that were sent already.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// The id follows the name until someone types their own.
const slug = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^0-9a-z_]+/g, "-").replace(/^-|-$/g, "");
on("beforeinput", "[data-names]", (box) => (box.followed = ["", slug(box.value)].includes(byId(box.dataset.names).value)));
on("input", "[data-names]", (box) => {
  if (box.followed) byId(box.dataset.names).value = slug(box.value);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("[type=search]");
  if (search && event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("DOMContentLoaded", () => {
  // So that a reload or Back gets the page again, and does not send its form again.
  if (document.body.dataset.page) history.replaceState(null, "", document.body.dataset.page + location.hash);
  showChosen();
  const navigation = document.querySelector(".sidebar nav");
  navigation?.scrollTo({ left: navigation.querySelector("[aria-current]")?.offsetLeft - 100 });
  byId(location.hash.slice(1))?.focus({ preventScroll: true });
  for (const region of all("[data-load]")) fill(region, region.dataset.load);
  if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
});
