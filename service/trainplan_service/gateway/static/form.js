// A tab's inputs, and the request that they make. Values go to the server as they were typed.

import { el } from "./dom.js";

const LISTS = { "job.model": "models", "layout.gpu": "gpus" };
const LONG = ["content", "job.hf_config"];

// A schema together with the one that it refers to.
function follow(api, schema) {
  if (!schema?.$ref) return schema;
  return { ...api.components.schemas[schema.$ref.split("/").pop()], ...schema };
}

// What the OpenAPI document says of a field. It is empty for an input that the tab's request does not have.
function schemaOf(api, tab, path) {
  let schema = follow(api, api.paths[`/v1/${tab}`].post.requestBody.content["application/json"].schema);
  for (const name of path.split(".")) schema = follow(api, schema.properties[name]);
  return schema ?? {};
}

// An enum's short names by its full ones, such as "lora" by METHOD_LORA. It is empty for any other field.
function shortNames(api, schema) {
  const [unspecified, ...names] = (follow(api, schema.items) ?? schema).enum ?? [];
  return new Map(names.map((name) => [name, name.slice(unspecified.indexOf("UNSPECIFIED")).toLowerCase()]));
}

// The field's default as a person would type it, if it has one.
function defaultText(schema, names) {
  const spell = (value) => {
    if (typeof value !== "number") return names.get(value) ?? value;
    return value.toLocaleString("en-US", { style: schema["x-fraction"] ? "percent" : "decimal", maximumFractionDigits: 9 });
  };
  const value = schema.default ?? schema["x-conditional-default"];
  return value === undefined ? undefined : [value].flat().map(spell).join(", ");
}

// The first option leaves the field unset, and is labelled with what that means.
function select(attributes, choices, unset, value) {
  const option = (choice, label) => el("option", { value: choice, selected: choice === value }, label);
  const others = choices.filter((choice) => choice !== unset).map((choice) => option(choice, choice));
  return el("select", attributes, [option("", unset), ...others]);
}

function control(api, tab, presets, values, field) {
  const { path, label } = field;
  const schema = schemaOf(api, tab, path);
  const names = shortNames(api, schema);
  const unset = field.unset ?? defaultText(schema, names);
  const value = values.get(path) ?? "";
  const shared = { id: path, name: path, title: schema.description, "aria-describedby": `${path}-error` };
  const typed = { ...shared, placeholder: unset, spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
  const labelled = (input, kind = "") =>
    el("div", { class: `field ${kind}` }, el("label", { for: path }, label), input, el("p", { id: `${path}-error`, class: "error" }));

  if (schema.type === "boolean") return labelled(el("input", { ...shared, type: "checkbox", value: "true", checked: value === "true" }), "tick");
  if (path === "preset") return labelled(select(shared, presets.map(({ name }) => name), unset, value));
  if (names.size) return labelled(select(shared, [...names.values()], unset ?? "automatic", value));
  if (LONG.includes(path)) return labelled(el("textarea", { ...typed, rows: 10 }, value), "wide");
  return labelled(el("input", { ...typed, value, list: LISTS[path] }));
}

export function drawForm(form, api, tab, { fields, more = [] }, presets, values) {
  const group = (specs) => el("div", { class: "fields" }, specs.map((spec) => control(api, tab, presets, values, spec)));
  const isUsed = more.some(({ path }) => values.get(path));
  const folded = more.length ? [el("details", { open: isUsed }, el("summary", {}, "More settings"), group(more))] : [];
  form.replaceChildren(group(fields), ...folded);
}

export const valuesOf = (form) => new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));

// A preset only fills the inputs, so it is not sent.
export function requestOf(values) {
  const request = {};
  for (const [path, value] of values) {
    if (path === "preset") continue;
    const parents = path.split(".");
    const last = parents.pop();
    let message = request;
    for (const name of parents) message = message[name] ??= {};
    message[last] = value;
  }
  return request;
}

// Shows a refusal beside its field. Says whether the form has that field.
export function showError(form, field, message) {
  for (const input of form.querySelectorAll("[aria-invalid]")) {
    input.removeAttribute("aria-invalid");
    input.nextSibling.textContent = "";
  }
  const input = [...form.elements].find(({ name }) => field && (field === name || [".", "["].some((mark) => field.startsWith(name + mark))));
  const blamed = input ?? (field && form.elements.content); // a key of the file
  if (!blamed) return false;
  blamed.setAttribute("aria-invalid", "true");
  blamed.nextSibling.textContent = message;
  blamed.closest("details")?.setAttribute("open", "");
  return true;
}
