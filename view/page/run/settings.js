// The user's choice of a device and of how to run, which all screens share. It lasts as long as the tab.

import { fill, h } from "../dom.js";
import { get } from "../server.js";
import { status } from "../shell/status.js";
import { checkbox, field, input, select, valueOf } from "../widgets.js";
import { failure, finished, resultOf, start } from "./jobs.js";

/** Another viewer on this port has another token, and may have other devices. */
const KEY = `settings ${location.pathname}`;

/** @type {unknown} */
const stored = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
/** @type {RunSettings} */
const settings = {
  device: null,
  reference: null,
  edited: true,
  build_options: "",
  .../** @type {Partial<RunSettings>} */ (stored),
};

/** @param {Partial<RunSettings>} changes */
export function choose(changes) {
  sessionStorage.setItem(KEY, JSON.stringify(Object.assign(settings, changes)));
  for (const list of document.querySelectorAll(".settings select[name=device]")) {
    Object.assign(list, { value: settings.device ?? "" });
  }
}

/** For work that compares, and may build the user's edits. */
export function allSettings() {
  return { ...settings };
}

/** For work on the trace as it was recorded. */
export function deviceOnly() {
  return { device: settings.device };
}

/** @type {Promise<Job> | null} */
let listing = null;

/** The job that lists the devices. It gives no driver the trace. */
function devicesJob() {
  listing ??= (async () => {
    const earlier = (await get("jobs")).find((job) => job.request.kind === "devices" && job.state === "done");
    return finished((earlier ?? (await start({ kind: "devices" }))).id, h("div"), new AbortController().signal);
  })().catch((/** @type {unknown} */ error) => {
    listing = null;
    throw error;
  });
  return listing;
}

export async function devices() {
  return (resultOf(await devicesJob(), "devices") ?? []).filter((device) => device.index !== null);
}

/** @param {Device} device */
function label(device) {
  const isRecorded = device.name === status.device?.name && device.platform === status.device.platform;
  return `${device.platform}: ${device.name}${isRecorded ? " (as recorded)" : ""}`;
}

/**
 * @param {"device" | "reference"} name
 * @param {string} none
 * @param {Results["devices"]} all
 */
function chooser(name, none, all) {
  /** @type {[string, string][]} */
  const options = all.map((device) => [String(device.index), `${device.index ?? ""} · ${label(device)}`]);
  const list = select(name, none ? [["", none], ...options] : options, String(settings[name] ?? ""), (value) => {
    choose({ [name]: value === "" ? null : Number(value) });
  });
  return field(name === "device" ? "Run on" : "Compare with", list);
}

/** @param {Job} job */
function whyNoDevice(job) {
  const problems = resultOf(job, "devices")?.flatMap((it) => it.problem ?? []);
  if (!problems) return failure(job);
  const lines = problems.map(({ subject, message }) => `\n${subject}: ${message}`);
  return h(
    "p",
    { class: "note warning" },
    "This machine has no OpenCL device, so nothing can be run here. ",
    h("code", {}, "clreplay doctor"),
    " says what to install.",
    lines,
  );
}

/**
 * The controls for the settings. They appear once the devices are known.
 * @param {"device" | "all"} which
 */
export function settingsControls(which) {
  const element = h("div", { class: "settings" }, h("span", { class: "faint" }, "Looking for devices…"));
  void devices().then(async (all) => {
    const recorded =
      all.find((device) => label(device).endsWith("(as recorded)")) ?? (all.length === 1 ? all[0] : undefined);
    if (settings.device === null && recorded) choose({ device: recorded.index });
    fill(
      element,
      all.length === 0
        ? whyNoDevice(await devicesJob())
        : [
            chooser("device", recorded ? "" : "The first GPU, or else the first device", all),
            which === "all" && [
              chooser("reference", "The recording", all),
              field(
                "More build options",
                input(
                  "options",
                  settings.build_options,
                  (text) => {
                    choose({ build_options: text ?? "" });
                  },
                  {
                    placeholder: "None",
                    input: (own) => {
                      choose({ build_options: valueOf(own) });
                    },
                  },
                ),
              ),
            ],
          ],
      status.sandbox_gap && h("p", { class: "note warning" }, `The sandbox is not complete: ${status.sandbox_gap}.`),
    );
  });
  return element;
}

/** Whether edits are built; nothing if there are none. */
export function editsControl() {
  const files = status.edited.length;
  return (
    files > 0 &&
    checkbox(`Build my ${files === 1 ? "edit" : `edits of ${files} files`}`, settings.edited, (edited) => {
      choose({ edited });
    })
  );
}
