//! `extract` gives memory with its types, and sources that can be edited and run again.

use clreplay_harness::{Lab, Run, json, program};

fn captured() -> Lab {
    let lab = Lab::new();
    lab.write("gain.h", "#define GAIN 1\n");
    lab.capture(program("typed")).succeeds();
    lab
}

fn extract(lab: &Lab, words: &str) -> Run {
    lab.clreplay(&format!("extract app.cltrace --call {} {words}", lab.calls_of("fill")[0]))
}

/// What Python prints of `x.npy`, which is `a` there.
fn loaded(lab: &Lab, shown: &str) -> String {
    let script = format!("import numpy; a = numpy.load('x.npy'); print({shown}, end='')");
    lab.bare("/usr/bin/python3").arg("-c").arg(script).succeeds().stdout
}

#[test]
fn values_come_with_their_types() {
    let lab = captured();
    let summary = json!({"min": 0.0, "max": 14.0, "nans": 1, "first_nan": 5});
    let values = json!([0.0, 2.0, 4.0, 6.0, 8.0, "NaN", 12.0, 14.0]);
    extract(&lab, "--arg reals --json")
        .succeeds()
        .holds(json!({"type": "float", "summary": summary, "values": values}));
    extract(&lab, "--arg 0 --before --slice 5-6 --json")
        .succeeds()
        .holds(json!({"first_index": 5, "values": [5.0, 6.0]}));
    extract(&lab, "--arg triples --slice 4-7 --json").succeeds().holds(json!({"shape": [8, 3], "values": [1, -1, 7]}));
    extract(&lab, "--arg hidden --slice 1 --json").succeeds().holds(json!({"type": "float", "values": [1.25]}));
    extract(&lab, "--arg reals --type uint --slice 1 --json").succeeds().holds(json!({"values": [0x4000_0000]}));
    extract(&lab, "--arg marks").succeeds().prints("[3].at.y = 0.5");
    extract(&lab, "").succeeds().prints("arg 5 `scale`: float[1] = 2.0").prints("1 NaN (the first at index 5)");
    extract(&lab, "--type uint").exits(2).warns("say which argument");
    extract(&lab, "--arg real").exits(2).warns("arg 0 `reals`");
    lab.clreplay("extract app.cltrace --call 0 --arg 0").exits(2).warns("no memory to show");
}

#[test]
fn files_have_the_right_type_and_shape() {
    let lab = captured();
    for (name, shown, expected) in [
        ("reals", "a.dtype, a.shape, a[7]", "float32 (8,) 14.0"),
        ("triples", "a.dtype, a.shape, a[7].tolist()", "int16 (8, 3) [7, -7, 7]"),
        ("marks", "a.shape, a[3]['tag'], a[3]['at'].tolist()", "(8,) 3 [3.0, 0.5]"),
        ("picture", "a.dtype, a.shape, a[1, 2].tolist()", "uint8 (2, 4, 4) [255, 0, 6, 255]"),
    ] {
        extract(&lab, &format!("--arg {name} -o x.npy")).succeeds();
        assert_eq!(loaded(&lab, shown), expected);
    }
    extract(&lab, "--arg reals --before -o x.bin").succeeds();
    assert_eq!(lab.read("x.bin"), (0..8u8).flat_map(|value| f32::from(value).to_le_bytes()).collect::<Vec<_>>());

    extract(&lab, "--arg picture -o x.png").succeeds();
    lab.bare("ffmpeg").args("-nostdin -v error -i x.png -f rawvideo -pix_fmt rgba x.rgba").succeeds();
    assert_eq!(lab.read("x.rgba"), (0..8).flat_map(|red| [red, 0, 255, 255]).collect::<Vec<_>>());
    extract(&lab, "--arg reals -o y.png").exits(2).warns("--shape");
    extract(&lab, "--arg reals --shape 2,4 -o y.png").succeeds().warns("14 is white");
}

#[test]
fn rows_of_large_integers_keep_their_shape_and_their_range() {
    let lab = Lab::new();
    let source = "kernel void k(global ulong (*out)[8], global float *in, global int *count) {
        for (int i = get_global_id(0), j = 0; j < 8; j++) out[i][j] = ULONG_MAX - (i + j + 5) % 9; }";
    lab.capture(program("compute")).arg(source).succeeds();
    let saved = lab.clreplay(&format!("extract app.cltrace --call {} --arg out -o x.npy --json", lab.calls_of("k")[0]));
    saved.succeeds().holds(json!({"summary": {"min": (u64::MAX - 8).to_string(), "max": u64::MAX.to_string()}}));
    assert_eq!(loaded(&lab, "a.shape, a[1, 3]"), format!("(1024, 8) {}", u64::MAX));
}

#[test]
fn edited_sources_are_run_again() {
    let lab = captured();
    let files = lab.clreplay("extract app.cltrace --json --sources").arg("my sources").succeeds().json();
    let [main, include] = [0, 1].map(|at| files["files"][at]["file"].as_str().unwrap().to_owned());
    assert!(main.starts_with("my sources/fill-") && include.ends_with("/gain.h"), "{files}");
    std::fs::remove_file(lab.path("gain.h")).unwrap();
    lab.clreplay(&format!("trim app.cltrace --call {} -o cut.cltrace", lab.calls_of("fill")[0])).succeeds();
    let bisect = || lab.clreplay("bisect cut.cltrace --no-sandbox --sources").arg("my sources");

    let source = String::from_utf8(lab.read(&main)).unwrap();
    let as_saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    lab.write(&main, as_saved(&source));
    lab.write("my sources/stray.cl", "");
    bisect().succeeds().warns("no file in").warns("stray.cl");

    lab.write(&main, as_saved(&source.replace("-i, 7", "-i, 8")));
    bisect().reports(json!({"verdict": "differs", "differences": [{"name": "triples"}]}));
    bisect().args("--exact --device 0").exits(1).prints(" --device 0 --exact --sources 'my sources'\n");
    lab.clreplay("extract app.cltrace --sources").arg("my sources").succeeds().warns("has been edited");
    assert!(String::from_utf8(lab.read(&main)).unwrap().contains("-i, 8"));

    lab.write(&main, Vec::from_iter(as_saved(&source).encode_utf16().flat_map(u16::to_le_bytes)));
    bisect().exits(2).warns(&main).warns("save it as UTF-8");

    lab.write(&main, source);
    lab.write(&include, "#define GAIN 3\n");
    bisect().reports(json!({"verdict": "differs", "differences": [{"name": "reals", "actual": 6.0}]}));
}

#[test]
fn an_include_from_above_is_written_inside_the_folder() {
    let lab = Lab::new();
    lab.write(
        "gain.h",
        format!("#include \"{}\"\n#include \"a/../b.h\"\n", lab.write("a/far.h", "#define GAIN 1\n").display()),
    );
    lab.write("b.h", "// b\n");
    lab.capture(program("typed")).succeeds();
    let listing = lab.clreplay("extract app.cltrace --sources out").succeeds().stdout;
    let files: Vec<_> = listing.lines().filter(|line| !line.starts_with(' ')).collect();
    assert!(files.len() == 4 && files.iter().all(|file| file.starts_with("out/") && !file.contains("..")), "{listing}");
}
