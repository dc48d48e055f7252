// Tabs, the link that restores the inputs, and asking the server as the inputs change.

import { code, copyButton, el } from "./dom.js";
import { drawForm, requestOf, showError, valuesOf } from "./form.js";
import { TABS } from "./tabs.js";
import { view } from "./views.js";

const PAUSE_MS = 150;
const $ = (id) => document.getElementById(id);
const form = $("form");
const remembered = {};
let api, tab, timer, pending, presets = [];

async function ask(route, body, signal) {
  const headers = $("token").value ? { Authorization: `Bearer ${$("token").value}` } : {};
  const response = await fetch(`v1/${route}`, { method: "POST", body: JSON.stringify(body), headers, signal });
  if (response.status === 401) $("token-form").hidden = false;
  return [response.ok, await response.json()];
}

async function loadCatalogues() {
  const answers = await Promise.all(["models", "gpus", "presets"].map((name) => ask(name, {})));
  const { models = [], gpus = [], presets: found = [] } = Object.assign({}, ...answers.map(([, answer]) => answer));
  $("models").replaceChildren(...models.map(({ name }) => el("option", { value: name.split("/").pop() })));
  $("gpus").replaceChildren(...gpus.map(({ name }) => el("option", { value: name })));
  presets = found;
}

function curl(request) {
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const token = $("token").value ? ' -H "Authorization: Bearer $TRAINPLAN_TOKEN"' : "";
  return `curl ${quote(new URL(`v1/${tab}`, location).href)}${token} \\\n  -d ${quote(JSON.stringify(request))}`;
}

async function update() {
  const values = (remembered[tab] = valuesOf(form));
  const request = requestOf(values);
  history.replaceState(null, "", `#${tab}?${values}`);
  $("share").replaceChildren(el("h3", {}, "The same call"), code("curl", curl(request), copyButton("Copy link", () => location.href)));
  pending?.abort();
  const { signal } = (pending = new AbortController());
  let [ok, answer] = [false, { message: "The server cannot be reached." }];
  try {
    [ok, answer] = await ask(tab, { ...request, explain: true }, signal);
  } catch {
    if (signal.aborted) return;
  }
  const isBesideField = showError(form, answer.details?.[1]?.field_violations[0]?.field, answer.message);
  $("problem").hidden = ok;
  $("problem").textContent = ok ? "" : isBesideField ? "Correct the marked field to see a result." : answer.message;
  $("result").replaceChildren(...(ok ? [view(tab, answer, $("result").clientWidth)] : []));
  $("announcement").textContent = ok ? $("result").querySelector("h2").innerText : "";
}

function open(name, values = remembered[name]) {
  tab = Object.hasOwn(TABS, name) ? name : "batch";
  for (const button of $("tabs").children) {
    const isOpen = button.id === `tab-${tab}`;
    button.setAttribute("aria-selected", isOpen);
    button.tabIndex = isOpen ? 0 : -1;
  }
  $("panel").setAttribute("aria-labelledby", `tab-${tab}`);
  $("about").textContent = TABS[tab].about;
  $("result").replaceChildren();
  const firstValues = new Map(TABS[tab].fields.map(({ path, first }) => [path, first]));
  drawForm(form, api, tab, TABS[tab], presets, values ?? firstValues);
  update();
}

function openLink() {
  const [name, query] = location.hash.slice(1).split("?");
  open(name, query === undefined ? undefined : new URLSearchParams(query));
}

function moveTab(event) {
  const buttons = [...$("tabs").children];
  const at = buttons.indexOf(event.target);
  const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % buttons.length, Home: 0, End: -1 }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  buttons.at(to).focus();
  buttons.at(to).click();
}

function edited({ target }) {
  const preset = presets.find(({ name }) => target.name === "preset" && name === target.value);
  for (const name of preset ? ["per_device_batch_size", "gradient_accumulation_steps", "gpu_count", "sequence_length"] : []) {
    if (form.elements[name]) form.elements[name].value = preset[name] ?? "";
  }
  if (!preset && form.elements.preset) form.elements.preset.value = "";
  clearTimeout(timer);
  timer = setTimeout(update, PAUSE_MS);
}

$("tabs").append(
  ...Object.entries(TABS).map(([name, { title }]) =>
    el("button", { id: `tab-${name}`, role: "tab", "aria-controls": "panel", onclick: () => open(name), onkeydown: moveTab }, title),
  ),
);
form.addEventListener("input", edited);
addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", openLink);
$("token").addEventListener("change", () => loadCatalogues().then(() => open(tab)));
[api] = await Promise.all([fetch("openapi.json").then((response) => response.json()), loadCatalogues()]);
openLink();
