//! Reports as Markdown, as a page in a real browser, and as a bundle.

use clreplay_harness::{Lab, Run, chromium_flags, json, program, sample};
use std::fs::File;

const MARKUP: &str = "</pre><script>console.error(1)</script><img src=http://markup.invalid/x>";

fn text(lab: &Lab, name: &str) -> String {
    String::from_utf8(lab.read(name)).expect("reports are UTF-8")
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

/// The page as Chromium has it, with what it wrote to the console and the addresses that it asked for.
fn browse(lab: &Lab, page: &str) -> (String, Vec<String>) {
    let logged = "--user-data-dir=profile --enable-logging=stderr --log-net-log=net.json";
    let browser = chromium_flags().fold(lab.bare("chromium").args(logged), Run::arg);
    let browser = browser.arg("--dump-dom").arg(lab.path(page));
    let (shown, log) = (browser.succeeds(), text(lab, "net.json"));
    let console = shown.stderr.lines().filter(|line| line.contains(":CONSOLE"));
    let requests = log.lines().filter(|line| line.contains(".invalid") || line.contains(r#""initiator":"null""#));
    (shown.stdout.clone(), console.chain(requests).map(String::from).collect())
}

#[test]
fn a_wrong_image_is_shown_in_pictures_on_a_page_that_asks_for_nothing() {
    let lab = Lab::new();
    let source = format!(
        "kernel void k(write_only image2d_t out, global const float *in, global int *count) {{\n\
         int i = get_global_id(0); // {MARKUP}\nwrite_imagef(out, (int2)(i % 32, i / 32), (float4)(in[i]));\n}}"
    );
    lab.capture(program("compute")).arg(source).arg("").arg("0x10D2").succeeds();
    let report = lab.clreplay("report app.cltrace -o page.html --no-sandbox");
    report.fault("miscompile from='in[i]' to='in[i < 512 ? i : 0]' unless=-cl-opt-disable").succeeds();

    let (page, complaints) = browse(&lab, "page.html");
    assert_eq!(complaints, [""; 0]);
    assert_holds(
        &page,
        &["gives wrong values", "optimiser", "<rect class=\"wrong\"", "class=\"focus", "&lt;script&gt;"],
    );
    assert_eq!((page.matches("<img ").count(), page.matches("<script").count()), (3, 0));

    // The same checks catch a page that does misbehave.
    lab.write("bad.html", MARKUP);
    let (_, complaints) = browse(&lab, "bad.html");
    assert_holds(&complaints.concat(), &[":CONSOLE", "markup.invalid"]);
}

#[test]
fn markup_in_logs_and_kernel_names_stays_text() {
    let lab = Lab::new();
    lab.capture(program("compute")).arg(format!("// first\n#error ``` {MARKUP}\n")).run();
    lab.clreplay("report app.cltrace -o log.html --no-sandbox").succeeds();
    let (page, complaints) = browse(&lab, "log.html");
    assert_eq!((complaints.len(), page.matches("<img ").count()), (0, 0));
    assert_holds(&page, &["<mark data-line=\"2\">#error ``` &lt;/pre&gt;"]);
    lab.clreplay("report app.cltrace -o log.md --no-sandbox").succeeds();
    assert_holds(&text(&lab, "log.md"), &["````text\n", "````c\n", ">    2 | #error"]);

    // No compiler accepts such a name, so the trace is forged.
    lab.capture_with("-o real.cltrace", sample("saxpy")).fault("launch-fail kernel=saxpy").run();
    let real = clreplay_format::Trace::open(&lab.path("real.cltrace")).unwrap();
    let mut forged =
        clreplay_format::Writer::derive(File::create(lab.path("app.cltrace")).unwrap(), &real, MARKUP).unwrap();
    for mut call in real.calls(Default::default()).map(Result::unwrap) {
        call.kernel = call.kernel.map(|_| MARKUP.into());
        forged.copy_call(&real, &call).unwrap();
    }
    forged.finish(real.summary().end.unwrap()).unwrap();
    for name in ["name.html", "name.md"] {
        lab.clreplay("report app.cltrace --no-sandbox -o").arg(name).succeeds();
    }
    let (page, complaints) = browse(&lab, "name.html");
    assert_eq!((complaints.len(), page.matches("<script").count()), (0, 0));
    assert_holds(
        text(&lab, "name.md").lines().next().unwrap(),
        &["# Kernel \\`&lt;/pre&gt;&lt;script&gt;", "http\\://"],
    );
}

#[test]
fn a_bundle_holds_one_launch_that_fails_only_on_the_bad_driver() {
    let (lab, fault) = (Lab::new(), "miscompile from='all += values' to='all -= values'");
    lab.capture(program("chain")).arg("20").succeeds();
    let written = lab.clreplay("report app.cltrace -o bug.zip --no-sandbox").fault(fault).succeeds();
    written.prints("will disclose").prints("1 of 21 launches").prints("chain 20");

    lab.clreplay("bisect bug.zip --no-sandbox").reports(json!({"verdict": "same"}));
    lab.clreplay("bisect bug.zip --no-sandbox").fault(fault).reports(json!({"verdict": "differs", "kernel": "total"}));
    zip::ZipArchive::new(File::open(lab.path("bug.zip")).unwrap()).unwrap().extract(lab.path("bug")).unwrap();
    lab.bare("make").args("-C bug/reproducer run ROUNDS=3").succeeds();
    lab.bare("make").args("-C bug/reproducer run").fault(fault).exits(2).prints("FAILED");
    let parts =
        ["Argument 1 `sum`", "| 0 | 31125 | -31125 |", "make -C reproducer run", "| Loader | /", "| Replayed on |"];
    assert_holds(&text(&lab, "bug/report.md"), &parts);
}

#[test]
fn a_report_is_written_without_a_finding_and_without_opencl() {
    let lab = Lab::new();
    lab.capture(sample("saxpy")).succeeds();
    lab.clreplay("report app.cltrace -o same.md --no-sandbox").succeeds();
    assert_holds(&text(&lab, "same.md"), &["# No failure shows", "Portable Computing Language"]);
    lab.clreplay("report app.cltrace -o same.pdf").exits(2).warns(".md, .html or .zip");
    lab.clreplay("report app.cltrace -o other.md --device absent").exits(2);
    assert!(!lab.path("other.md").exists());

    lab.capture(sample("build_error")).run();
    std::fs::create_dir(lab.path("no drivers")).unwrap();
    for name in ["error.md", "error.zip"] {
        let report = lab.clreplay("report app.cltrace -o").arg(name).env("OCL_ICD_VENDORS", lab.path("no drivers"));
        report.succeeds().warns("not replayed");
    }
    assert_holds(&text(&lab, "error.md"), &["CL_BUILD_PROGRAM_FAILURE", ">    6 |     halve(&values", "-cl-std=CL1.2"]);
    lab.clreplay("bisect error.zip --no-sandbox").reports(json!({"verdict": "error", "function": "clBuildProgram"}));
}

#[test]
fn a_bundle_without_a_c_program_still_discloses_the_data() {
    let lab = Lab::new();
    lab.capture("true").succeeds();
    let said = lab.clreplay("report app.cltrace -o bug.zip").succeeds();
    said.prints("There is no C program").prints("all that the trace holds of the app's buffers");
}
