//! A redacted report holds no path, name or comment, and still shows the bug at its line.

use clreplay_format::{Trace, try_for_each_blob};
use clreplay_harness::{Lab, Run, json, program};
use std::fs::File;
use std::io::Read;

const USER: &str = "quillfeather";
const HOST: &str = "zanzibar-forge";
const HOME: &str = "дом of ours";
/// Words that no variable gives away, as those of another machine.
const OTHERS: [&str; 6] = ["wolframite", "obsidian", "cinnabar", "malachite", "tourmaline", "feldspar"];
const FAULT: &str = "miscompile from='+ 7' to='+ 8' unless=-cl-opt-disable";

fn as_user(lab: &Lab, run: Run) -> Run {
    run.env("HOME", lab.path(HOME)).env("USER", USER).env("HOSTNAME", format!("{HOST}.example"))
}

/// Captures a kernel with this statement at line 5. The names are in every place that holds text.
fn capture(lab: &Lab, statement: &str) -> Run {
    let header = format!("/* By {USER} */\nint twice_for_{USER}(int x) {{ return 2 * x; }} // obsidian\n");
    let header = lab.write(format!("{HOME}/wolframite/cinnabar.h"), header);
    let source = format!(
        "#include \"{}\"\n/* Built on {HOST},\n   in malachite. */ struct label {{ char text[256]; }}; \
         kernel void k(global uint *out, global const uchar *in, struct label label) {{\n\
         int i = get_global_id(0); if (i == 0) printf(\"%s of tourmaline, {USER}, %s\\n\", __FILE__, WHO);\n\
         {statement};\n}}\n",
        header.display()
    );
    let options = format!("-I/home/{USER}/wolframite -DWHO=__FILE__ -DUNUSED=feldspar -DON_{}=1", USER.to_uppercase());
    let data = format!("{} {USER}@{HOST} malachite", lab.path(HOME).display());
    as_user(lab, lab.capture(program("private")).arg(source).arg(options).arg(data)).env("POCL_NOTE", "obsidian")
}

fn report(lab: &Lab, name: &str) -> Run {
    let report = lab.clreplay("report app.cltrace --redact --budget 0.01 --no-sandbox --json -o").arg(name);
    as_user(lab, report).env("ROUNDS", "1")
}

#[track_caller]
fn assert_is_public(lab: &Lab, what: &str, bytes: &[u8]) {
    let (text, folder) = (String::from_utf8_lossy(bytes).to_lowercase(), lab.folder().display().to_string());
    let paths = [&folder.to_lowercase(), "/home/", "/lib/", "/tmp/", "harness", "poclbin"];
    for private in [USER, HOST, "дом", "of ours"].iter().chain(&OTHERS).chain(&paths) {
        assert!(!text.contains(private), "`{private}` is in {what}:\n{text}");
    }
}

/// Searches each file of the bundle and its unpacked trace. Gives its Markdown.
#[track_caller]
fn search_bundle(lab: &Lab, name: &str) -> String {
    let mut zip = zip::ZipArchive::new(File::open(lab.path(name)).unwrap()).unwrap();
    for at in 0..zip.len() {
        let (mut entry, mut bytes) = (zip.by_index(at).unwrap(), Vec::new());
        entry.read_to_end(&mut bytes).unwrap();
        assert_is_public(lab, &format!("entry {at}"), &[entry.name_raw(), &bytes].concat());
    }
    let trace = Trace::open(&lab.path(name)).unwrap();
    for mut call in trace.calls(Default::default()).map(Result::unwrap) {
        call.args.iter().for_each(|value| assert_is_public(lab, "an argument", value.bytes()));
        try_for_each_blob(&mut call, |blob, _| trace.read(blob).map(|it| assert_is_public(lab, "a blob", &it)))
            .unwrap();
    }
    for command in ["info", "dump"] {
        let shown = lab.clreplay(command).arg(name).arg("--json").succeeds();
        assert_is_public(lab, command, shown.stdout.replace(name, "").as_bytes());
    }
    zip.extract(lab.path("bug")).unwrap();
    String::from_utf8(lab.read("bug/report.md")).unwrap()
}

fn disclosed(said: &serde_json::Value, what: &str) -> String {
    let item = said["disclosed"].as_array().unwrap().iter().find(|item| item["what"] == what);
    item.unwrap()["detail"].as_str().unwrap().into()
}

#[test]
fn a_miscompile_survives_with_made_up_data() {
    let (lab, name) = (Lab::new(), format!("{USER}.zip"));
    capture(&lab, &format!("out[i] = twice_for_{USER}(in[i]) + 7")).fault(FAULT).succeeds();
    let said = report(&lab, &name).fault(FAULT).succeeds();
    said.holds(json!({"verdict": "differs", "program": {"runs": [{"result": "fails"}]}}));
    assert!(disclosed(&said.json(), "data").starts_with("none"), "{said}");
    let text = search_bundle(&lab, &name);
    assert!(text.contains("    5 | out[i] = twice_for_"), "{text}");
    lab.bare("make").args("-C bug/reproducer run ROUNDS=1").succeeds();

    // Without a device the whole trace goes into the bundle, with its data, queries and binary.
    for name in ["whole.zip", "whole.html"] {
        report(&lab, name).seeing(&[]).succeeds();
    }
    search_bundle(&lab, "whole.zip");
    assert_is_public(&lab, "the page", &lab.read("whole.html"));
    lab.clreplay("bisect whole.zip --no-sandbox").run().prints("`k`");
}

#[test]
fn data_that_the_failure_needs_stays_and_is_disclosed() {
    let lab = Lab::new();
    capture(&lab, "out[i] = in[i] > 100 ? i + 7 : 0").fault(FAULT).succeeds();
    let said = report(&lab, "bug.zip").fault(FAULT).succeeds();
    said.holds(json!({"program": {"runs": [{"result": "fails"}]}}));
    assert!(disclosed(&said.json(), "data").contains("the failure needs them"), "{said}");
    search_bundle(&lab, "bug.zip");
    lab.bare("make").args("-C bug/reproducer run ROUNDS=1").succeeds();
}

#[test]
fn a_build_error_keeps_its_line_with_and_without_a_device() {
    let lab = Lab::new();
    capture(&lab, "out[i] = undeclared /* cinnabar */").run();
    for (name, run) in [("here.md", report(&lab, "here.md")), ("recorded.md", report(&lab, "recorded.md").seeing(&[]))]
    {
        run.succeeds().holds(json!({"verdict": "error"}));
        let text = String::from_utf8(lab.read(name)).unwrap();
        assert_is_public(&lab, name, text.as_bytes());
        assert!(text.contains(">    5 | out[i] = undeclared") && text.contains("## What this discloses"), "{text}");
    }
}

#[test]
fn nothing_is_written_if_a_name_is_left_or_the_failure_is_lost() {
    let lab = Lab::new();
    capture(&lab, "out[i] = in[i]").succeeds();
    let lost = report(&lab, "bug.zip").fault("build-crash source=tourmaline and=obsidian");
    lost.exits(2).warns("goes wrong in another way");
    // Only the program's own calls spell this.
    report(&lab, "bug.zip")
        .seeing(&[])
        .env("USER", "clEnqueueNDRangeKernel")
        .exits(2)
        .warns("main.c would hold the name");
    assert!(!lab.path("bug.zip").exists());
}
