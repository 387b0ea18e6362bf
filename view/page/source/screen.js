// A program's source, with its includes, options and build log. It can be edited, and run with the edit.

import { address, adjust, current, go, numberIn } from "../address.js";
import { fill, h } from "../dom.js";
import { counted } from "../format.js";
import { callLink } from "../links.js";
import { finished, start } from "../run/jobs.js";
import { outdatedNote, result } from "../run/result.js";
import { allSettings, choose, settingsControls } from "../run/settings.js";
import { download, get, latestOnly, post } from "../server.js";
import { showCommands } from "../shell/commands.js";
import { followCall } from "../shell/header.js";
import { report } from "../shell/problems.js";
import { progressed } from "../shell/status.js";
import { button, empty } from "../widgets.js";
import { buildLog, firstError } from "./build_log.js";
import { CodeView } from "./code.js";
import { lineFinder, linesOf, titleOf } from "./lines.js";

/** Edits reach the server in order. */
let saving = Promise.resolve();

/**
 * Where a program opens: at its build's first error, or else at the kernel that the call names.
 * @param {Source} source
 */
function lineOfInterest({ files, builds, kernel }) {
  const textOf = (/** @type {SourceFile} */ file) => file.edited ?? file.text;
  const error = firstError(builds.find((build) => build.status !== "CL_SUCCESS")?.log ?? "");
  if (error) return lineFinder(files, textOf)(error.file, error.line);
  const definition = /^\w+$/.test(kernel ?? "-") && new RegExp(`(?:^\\s*|\\bvoid\\s+|\\)\\s*)${kernel ?? ""}\\s*\\(`);
  const rows = files.map((file) =>
    linesOf(textOf(file)).findIndex((line) => definition && line.length < 2000 && definition.test(line)),
  );
  const file = rows.findIndex((row) => row >= 0);
  return file < 0 ? undefined : { file, row: rows[file] };
}

class SourceView {
  #list = h("nav", { class: "files", "aria-label": "Programs and files" });
  #bar = h("div", { class: "toolbar" });
  #code = new CodeView((text) => {
    this.#edit(text);
  });
  #middle = h("div", { class: "column" });
  #running = h("section", { class: "form", "aria-label": "Run" });
  #result = h("div", { class: "result" });
  #builds = h("div");
  /** @type {{call: number, source: Source, file: number, row: number | undefined} | null} */
  #shown = null;
  /** The line that the address named last, which is not gone to again while the user types elsewhere. */
  #marked = "";

  /** @param {HTMLElement} root */
  constructor(root) {
    root.append(
      h("div", { class: "split" }, this.#list, this.#middle, h("aside", {}, this.#running, this.#result, this.#builds)),
    );
    root.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat)
        this.#running.querySelector("button")?.click();
      if (event.key === "Escape") this.#code.element.focus();
    });
  }

  get #file() {
    return this.#shown?.source.files[this.#shown.file];
  }

  /**
   * @param {URLSearchParams} params
   * @param {AbortSignal} signal
   */
  async update(params, signal) {
    const listed = await get("builds", {}, signal);
    const call = numberIn(params, "call");
    if (call === null) {
      const first = listed.builds.find((build) => build.failed) ?? listed.builds[0];
      fill(this.#middle, empty(listed.is_indexed ? "This trace builds no program." : "Reading the calls…"));
      if (first) adjust({ call: first.call });
      else if (!listed.is_indexed) await progressed(signal).then(() => this.update(params, signal));
      return;
    }
    const isNew = this.#shown?.call !== call;
    const source = isNew || !this.#shown ? await this.#fetch(call, signal) : this.#shown.source;
    if (source.is_launch) followCall(call, ["calls", "timeline", "memory"]);
    const line = numberIn(params, "line");
    const found =
      line === null
        ? params.has("text")
          ? undefined
          : lineOfInterest(source)
        : lineFinder(source.files, (file) => file.edited ?? file.text)(params.get("file") ?? "", line);
    this.#shown = { call, source, file: found?.file ?? numberIn(params, "text") ?? 0, row: found?.row };
    this.#showList(listed);
    this.#showText(params, found?.row);
    if (isNew) this.#showSide();
    showCommands(source.commands);
    await this.#showJob(numberIn(params, "job"), signal);
  }

  /**
   * @param {number} call
   * @param {AbortSignal} signal
   */
  async #fetch(call, signal) {
    await saving;
    return get("source", { call }, signal).catch((/** @type {unknown} */ error) => {
      signal.throwIfAborted();
      this.#shown = null;
      for (const part of [this.#middle, this.#running, this.#result, this.#builds]) fill(part);
      throw error;
    });
  }

  /** @param {Routes["builds"]} listed */
  #showList({ builds, unlisted }) {
    if (!this.#shown) return;
    const { call, source, file: chosen } = this.#shown;
    const files = source.files.map((file, at) =>
      h(
        "a",
        {
          class: "item",
          href: address("source", { call, text: at }),
          title: file.included_as,
          "data-name": `file ${at}`,
          "aria-current": at === chosen ? "true" : null,
        },
        h("span", {}, titleOf(file)),
        file.included_as !== null && h("span", { class: "faint" }, "included"),
      ),
    );
    const programs = builds.map((build) =>
      h(
        "a",
        {
          class: "item",
          href: address("source", { call: build.call }),
          "data-name": `build ${build.call}`,
          title: build.kernels.join(", "),
          "aria-current": source.builds.some((own) => own.call === build.call) ? "true" : null,
        },
        h("span", {}, build.kernels.join(", ") || `call ${build.call}`),
        build.failed
          ? h("span", { class: "tag bad" }, "failed")
          : build.count > 1 && h("span", { class: "faint" }, `× ${build.count}`),
      ),
    );
    fill(
      this.#list,
      files.length > 0 && [h("h3", {}, "Files"), files],
      h("h3", {}, "Programs"),
      programs,
      unlisted > 0 && h("p", { class: "faint" }, `And ${counted(unlisted, "more build")}.`),
    );
  }

  /**
   * @param {URLSearchParams} params
   * @param {number | undefined} row
   */
  #showText(params, row) {
    const file = this.#file;
    if (!file) {
      fill(
        this.#middle,
        empty(`This program was made from ${this.#shown?.source.made_from ?? ""}, so the trace has no source for it.`),
      );
      return;
    }
    if (!this.#code.element.isConnected) fill(this.#middle, this.#bar, this.#code.element);
    const wasEditing = this.#code.isEditable;
    this.#code.show(file.edited ?? file.text, file.included_as, params.has("edit"));
    this.#showBar();
    const marked = [this.#shown?.call, ...["text", "file", "line"].map((name) => params.get(name))].join();
    const isNew = marked !== this.#marked;
    if (isNew) this.#code.mark(row);
    if (isNew || wasEditing !== params.has("edit")) this.#code.focus();
    this.#marked = marked;
  }

  #showBar() {
    const [file, isEditing] = [this.#file, current().params.has("edit")];
    if (!file) return;
    const text = file.edited ?? file.text;
    fill(
      this.#bar,
      h("strong", {}, titleOf(file)),
      file.edited !== null && h("span", { class: "tag warning" }, "edited"),
      h("span", { class: "spacer" }),
      file.edited !== null &&
        button("Undo all edits", () => {
          this.#edit(file.text);
          this.#code.show(file.text, file.included_as, isEditing);
          this.#code.mark(this.#shown?.row);
          this.#code.focus();
        }),
      button("Save file", () => {
        download(URL.createObjectURL(new Blob([file.edited ?? text])), file.saved_as);
      }),
      button(
        "Edit",
        () => {
          this.toggleEditing();
        },
        { "aria-pressed": isEditing },
      ),
    );
  }

  toggleEditing() {
    adjust({ edit: current().params.has("edit") ? null : 1 });
  }

  /** @param {string} text */
  #edit(text) {
    const [shown, file] = [this.#shown, this.#file];
    if (!shown || !file) return;
    const edited = (file.edited = linesOf(text).join("\n") === linesOf(file.text).join("\n") ? null : text);
    // A text that has been replaced before its turn is not sent.
    const save = async () => {
      if (file.edited === edited)
        await post("edit", { call: shown.call, file: shown.file, title: titleOf(file), text: edited });
    };
    saving = saving.then(save).catch(report);
    if (this.#result.querySelector("h2") && !this.#result.querySelector(".outdated"))
      this.#result.prepend(outdatedNote());
    this.#showBar();
  }

  #showSide() {
    if (!this.#shown) return;
    const { call, source } = this.#shown;
    this.#builds.classList.toggle(
      "has-failed",
      source.builds.some((build) => build.status !== "CL_SUCCESS"),
    );
    const run = (/** @type {Work} */ work) => async () => {
      await saving;
      choose({ edited: true });
      go({ job: (await start(work, allSettings())).id });
    };
    fill(
      this.#running,
      source.files.length > 0 && [
        h("h3", {}, "Run with your edits"),
        settingsControls("all"),
        h(
          "p",
          { class: "actions" },
          source.is_launch &&
            button(`Rerun call ${call}`, run({ kind: "rerun", call }), { class: "primary", title: "Ctrl+Enter" }),
          button("Bisect all", run({ kind: "bisect", all: false }), { class: source.is_launch ? null : "primary" }),
          source.is_launch && button("Explain", run({ kind: "explain", call })),
        ),
      ],
    );
    fill(
      this.#builds,
      source.builds.map(({ call: build, function: name, options, status, log }) =>
        h(
          "section",
          { "aria-label": "Build" },
          h("h3", {}, "Build"),
          h(
            "p",
            {},
            callLink(build),
            ", ",
            h("code", {}, name),
            " ",
            h("span", { class: status === "CL_SUCCESS" ? "tag good" : "tag bad" }, status),
          ),
          options.trim() ? h("pre", { class: "options" }, options) : h("p", { class: "faint" }, "It has no options."),
          log.trim() ? buildLog(log, call) : h("p", { class: "faint" }, "Its log is empty."),
        ),
      ),
    );
  }

  /**
   * @param {number | null} id
   * @param {AbortSignal} signal
   */
  async #showJob(id, signal) {
    const job = id === null ? null : await finished(id, this.#result, signal);
    fill(this.#result, job && (await result(job)));
    if (job) this.#result.scrollIntoView({ block: "nearest" });
    if (job) showCommands([...(this.#shown?.source.commands ?? []), ...job.commands]);
  }
}

/**
 * @param {HTMLElement} root
 * @param {AbortSignal} ended
 * @returns {ViewerScreen}
 */
export function source(root, ended) {
  const [view, next] = [new SourceView(root), latestOnly(ended)];
  return {
    update: (params) => view.update(params, next()),
    keys: {
      e: () => {
        view.toggleEditing();
      },
    },
  };
}
