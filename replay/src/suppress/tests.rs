#![allow(deprecated)]

use super::*;
use crate::compare::{Compared, compare};
use std::convert::Infallible;

fn parsed(text: &str) -> Suppressions {
    Suppressions::parse(text.as_bytes()).unwrap()
}

fn launch(call: u64, kernel: &str) -> CallOrArgument<'_> {
    CallOrArgument {
        call: CallIndex(call),
        function: "clEnqueueNDRangeKernel",
        kernel: Some(kernel.as_bytes()),
        arg: None,
    }
}

fn line(suppressions: &Suppressions, place: CallOrArgument) -> Option<usize> {
    suppressions.find(place).map(|it| it.line)
}

#[test]
fn all_of_an_entrys_selectors_must_match() {
    let file = parsed("[[suppress]]\nkernel = 'blur_[xy]*'\narg = 'dst'\nignore = true");
    assert_eq!(line(&file, launch(7, "blur_x2").argument(1, Some(b"dst"))), Some(1));
    assert_eq!(line(&file, launch(7, "blur_z").argument(1, Some(b"dst"))), None);
    assert_eq!(line(&file, launch(7, "blur_x").argument(1, Some(b"src"))), None);
    assert_eq!(line(&file, launch(7, "blur_x").argument(1, None)), None);
    assert_eq!(line(&file, launch(7, "blur_x")), None);

    let file = parsed("[[suppress]]\nkernel = '*'\ncall = 0x10\nignore = true");
    assert_eq!(line(&file, launch(16, "k").argument(3, None)), Some(1));
    assert_eq!(line(&file, launch(17, "k")), None);
    assert_eq!(line(&file, CallOrArgument { kernel: None, ..launch(16, "k") }), None);
}

#[test]
fn ignoring_goes_first_and_then_the_first_entry() {
    let file = parsed(
        "[[suppress]]\narg = 1\nulp = 4\n[[suppress]]\nkernel = 'k*'\nrtol = 1\n[[suppress]]\ncall = 9\nignore = true",
    );
    assert_eq!(line(&file, launch(8, "k").argument(1, None)), Some(1));
    assert_eq!(line(&file, launch(8, "k").argument(2, None)), Some(4));
    assert_eq!(line(&file, launch(9, "k").argument(1, None)), Some(7));
    assert_eq!(file.ignoring(launch(8, "k")), None);
}

#[test]
fn call_numbers_follow_their_calls_into_a_trimmed_trace() {
    let file = parsed("[[suppress]]\ncall = 40\nignore = true\n[[suppress]]\ncall = 1\nignore = true");
    let trimmed = file.renumbered([0, 3, 40].into_iter().map(CallIndex));
    assert_eq!([0, 1, 2, 40].map(|call| line(&trimmed, launch(call, "k"))), [None, None, Some(1), None]);
}

#[test]
fn entries_reach_a_worker_unchanged() {
    let file = parsed("[[suppress]]\nkernel = 'k?'\narg = '2'\natol = 1_0.5\ntype = 'half'");
    let sent: Suppressions = serde_json::from_str(&serde_json::to_string(&file).unwrap()).unwrap();
    let tolerance = Some(Tolerance { atol: Some(10.5), ..Tolerance::default() });
    let expected = Suppression { line: 1, ignore: false, tolerance, scalar: Some(Scalar::Half) };
    assert_eq!(sent.find(launch(0, "k1").argument(2, None)), Some(expected));
}

#[test]
fn only_what_would_be_a_difference_counts_as_suppressed() {
    let outcome = |action: &str, actual: f32, usual: Tolerance| {
        let entry = parsed(&format!("[[suppress]]\ncall = 0\n{action}")).find(launch(0, "k")).unwrap();
        let (expected, actual) = (1f32.to_le_bytes(), actual.to_le_bytes());
        let compare = |buffer_type: &BufferType, tolerance: &Tolerance| {
            Ok::<_, Infallible>(compare(&Compared::whole(&expected, &actual), buffer_type, tolerance))
        };
        match entry.compare(&BufferType::bytes(), &usual, compare) {
            Ok(None) => "suppressed",
            Ok(Some(Comparison::Differs(_))) => "differs",
            Ok(Some(_)) => "agrees",
        }
    };
    let loose = Tolerance { rtol: Some(0.5), ..Tolerance::default() };
    assert_eq!(outcome("ignore = true", 1.0, Tolerance::EXACT), "agrees");
    assert_eq!(outcome("ignore = true", 9.0, Tolerance::EXACT), "suppressed");
    assert_eq!(outcome("type = 'float'\nrtol = 0.1", 1.05, Tolerance::EXACT), "suppressed");
    assert_eq!(outcome("type = 'float'\nrtol = 0.1", 1.05, loose), "agrees");
    assert_eq!(outcome("type = 'float'\nrtol = 0.1", 1.2, loose), "differs");
}

#[test]
fn a_byte_order_mark_and_windows_line_ends_are_read() {
    let file = parsed("\u{FEFF}# known\r\n\r\n[[suppress]]\r\nkernel = \"k\"\r\nignore = true\r\n");
    assert_eq!(line(&file, launch(0, "k")), Some(3));
    assert!(parsed("").is_empty() && parsed("# none yet\n").is_empty());
}

#[test]
fn a_bad_file_gets_its_line_and_the_cause() {
    let bad = |bytes: &[u8]| Suppressions::parse(bytes).unwrap_err().to_string();
    for (entry, message) in [
        ("kernel = 'k'\nrtoll = 1\nalso = 2", "line 6: unknown key `rtoll`"),
        ("ignore = true", "line 4: this entry selects nothing"),
        ("kernel = 'k'", "line 4: this entry does nothing"),
        ("kernel = 'k'\nignore = false", "line 4: this entry does nothing"),
        ("kernel = 'k'\nignore = true\nulp = 1", "line 4: `ignore = true` compares nothing"),
        ("kernel = 'k'\nignore = 'true'", "line 6: `ignore` must be true or false"),
        ("kernel = 'k'\ntype = 'float4'", "line 6: `float4` is not a scalar type"),
        ("kernel = 'k'\nrtol = -1e-3", "line 6: `rtol` must be a finite number that is not negative"),
        ("kernel = 'k'\natol = nan", "line 6: `atol` must be a finite number"),
        ("kernel = 'k'\natol = -2", "line 6: `atol` must be a finite number"),
        ("kernel = 'k'\nulp = 1.5", "line 6: `ulp` must be a whole number"),
        ("call = -1", "line 5: `call` must be a whole number"),
        ("arg = 4294967296", "line 5: `arg` must be an index"),
        ("kernel = ''", "line 5: `kernel` must be a name"),
        ("kernel = 'k['", "line 5: `kernel` is not a valid glob"),
        ("function = 'clBuild'", "line 5: `clBuild` is not an OpenCL function"),
        ("kernel = blur", "line 5: this is not TOML"),
        ("call = 1\ncall = 2", "line 6: this is not TOML: duplicate key"),
        ("call = 1\nignore = true\n[[supress]]", "line 7: unknown key `supress`"),
    ] {
        let found = bad(format!("[[suppress]]\ncall = 1\nignore = true\n[[suppress]]\n{entry}\n").as_bytes());
        assert!(found.starts_with(message), "{entry}: {found}");
    }
    assert!(bad(b"\n[suppress]\ncall = 1").starts_with("line 2: each entry must begin with"));
    assert!(bad(b"#\n# caf\xE9\n").starts_with("line 2: the text is not UTF-8"));
    for utf16 in [&b"\xFF\xFE[\0[\0"[..], b"\xFE\xFF\0[\0[", b"[\0[\0"] {
        assert!(bad(utf16).starts_with("line 1: the file is UTF-16"));
    }
}
