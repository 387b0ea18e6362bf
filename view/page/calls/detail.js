// All that is known of one call, with links to its objects, memory and source.

import { address, current, whole } from "../address.js";
import { h } from "../dom.js";
import { duration, size } from "../format.js";
import { callLink, sentence } from "../links.js";
import { followCall } from "../shell/header.js";
import { pairs } from "../widgets.js";

/** @param {string} name */
function usesLink(name) {
  return h("a", { href: address("calls", { object: name }), title: `The calls that use ${name}` }, name);
}

/**
 * A value, in which the call's objects are links. A string from the app has none.
 * @param {string} value
 * @param {NamedObject[]} objects
 */
function linked(value, objects) {
  const parts = value.split(/("(?:[^"\\]|\\.)*"|\w+)/);
  return h(
    "code",
    {},
    parts.map((part) => (objects.some((object) => object.name === part) ? usesLink(part) : part)),
  );
}

/**
 * @param {string} title
 * @param {Child} body
 */
function section(title, body) {
  return h("section", { "aria-label": title }, h("h3", {}, title), body);
}

/** @param {CallDetail} call */
function times({ entered, returned, completed, thread, device_nanoseconds: measured }) {
  if (entered === null) return thread;
  const took = returned === null ? "" : ` · returned after ${duration(returned - entered)}`;
  const ran = measured === null ? "" : ` · ran for ${duration(measured / 1000)} on the device`;
  return `${thread} · at ${duration(entered)}${took}${ran}${completed === null ? "" : ` · complete after ${duration(completed - entered)}`}`;
}

/** @param {CallDetail} call */
function kernelArguments({ call, kernel_arguments: all, objects }) {
  return pairs(
    all.map(({ index, name, value, type, set_by: setBy }) => [
      h("a", { href: address("calls", { call: setBy }), title: `Argument ${index}, set by call ${setBy}` }, name),
      [
        linked(value, objects),
        type !== null && h("a", { class: "button small", href: address("memory", { call, arg: index }) }, "Values"),
      ],
    ]),
  );
}

/** @param {CallDetail} call */
function objectList({ call, objects, kernel }) {
  return pairs(
    objects.map(({ name, created_by: creator, bytes }) => [
      h("code", {}, name),
      h(
        "span",
        { class: "links" },
        creator === call
          ? h("span", { class: "faint" }, "created here")
          : creator !== null && callLink(creator, `created by call ${creator}`),
        h("a", { href: address("calls", { object: name, call }) }, "uses"),
        bytes !== null && h("span", { class: "faint" }, size(bytes)),
        bytes !== null &&
          kernel === null &&
          h("a", { class: "button small", href: address("memory", { call, object: name }) }, "Values"),
      ),
    ]),
  );
}

/** @param {CallDetail} found */
export function detail(found) {
  const { call, objects, status, result } = found;
  const label = (/** @type {string} */ name) =>
    name === "arg_index" && found.parameter !== null ? ` ${found.parameter}` : "";
  /** @type {[Child, Child][]} */
  const args = found.arguments.map(({ name, value }) => [
    name,
    [linked(value, objects), h("code", { class: "faint" }, label(name))],
  ]);
  if (result !== null) args.push(["returns", linked(result, objects)]);
  return [
    h(
      "div",
      { class: "heading" },
      h(
        "h2",
        {},
        h("span", { class: "faint" }, `${call} `),
        found.function,
        " ",
        found.kernel !== null && h("span", { class: "tag kernel" }, found.kernel),
      ),
      h("p", { class: "faint" }, times(found)),
      h(
        "p",
        { class: "links" },
        h(
          "span",
          { class: status === "CL_SUCCESS" ? "tag good" : "tag bad" },
          found.failed_later ? `failed later with ${status}` : status,
        ),
        found.has_memory && h("a", { class: "to-memory", href: address("memory", { call }) }, "Memory"),
        found.has_source && h("a", { href: address("source", { call }) }, "Source"),
        found.entered !== null &&
          current().screen !== "timeline" &&
          h("a", { href: address("timeline", { call }) }, "Timeline"),
        whole() !== address("calls", { call }) && h("a", { href: address("calls", { call }) }, "Among all calls"),
      ),
      found.limitations.map((text) => h("p", { class: "note warning" }, sentence(text))),
    ),
    found.texts
      .filter(({ text }) => text)
      .map(({ title, text, is_cut: isCut }) => section(title, h("pre", {}, text, isCut && "\n…"))),
    found.kernel_arguments.length > 0 && section("Kernel arguments", kernelArguments(found)),
    section("Arguments", pairs(args)),
    objects.length > 0 && section("Objects", objectList(found)),
    found.facts.length > 0 &&
      h("details", {}, h("summary", {}, "Recorded with it"), h("pre", {}, found.facts.join("\n"))),
  ];
}

/**
 * Has the other screens open at a call, where they have something to show for it.
 * @param {CallDetail} found
 */
export function follow({ call, entered, has_memory: memory, has_source: source }) {
  const screens = Object.entries({ calls: true, timeline: entered !== null, memory, source });
  followCall(
    call,
    screens.filter(([name, applies]) => applies && name !== current().screen).map(([name]) => name),
  );
}
