//! What may leave a kernel's results undefined is found in its source, and its correct look-alikes are not.

use clreplay_source::{BuildOptions, Hazards, ParsedProgram};

/// A kernel whose body starts on line 2.
fn program(functions: &str, body: &str) -> ParsedProgram {
    let source =
        format!("{functions} kernel void k(global float *f, global int *n) {{ int i = get_global_id(0);\n{body} }}");
    ParsedProgram::parse(source.as_bytes(), &BuildOptions::default()).unwrap()
}

fn hazards(body: &str) -> Hazards {
    program("", body).hazards(b"k", |index| index).unwrap()
}

#[test]
fn memory_that_is_written_as_one_type_and_used_as_another() {
    let found = hazards("global short *s = (global short *)n; s[i] = 1;\nf[i] = n[i];").punned;
    assert_eq!(Vec::from_iter(found.iter().map(|it| (it.write.line, it.other.line))), [(2, 3)]);
    assert!(!hazards("float x; x = f[i]; n[i] = *(int *)&x;").punned.is_empty());
    assert!(!program("", "f[i] = n[i];").hazards(b"k", |_| 0).unwrap().punned.is_empty());
    for correct in [
        "f[i] = n[i];",
        "n[i] = ((global uint *)n)[i] + ((global uchar *)n)[4 * i];",
        "f[i] = ((global float4 *)f)[i].x;",
        "union { float f[2]; int n[2]; } u; u.f[i] = f[i]; n[i] = u.n[i];",
        "n[i] = f[i] + ((global int *)f)[i];",
    ] {
        assert_eq!(hazards(correct).punned, [], "{correct}");
    }
}

#[test]
fn global_memory_that_is_read_elsewhere_than_it_is_written() {
    let found = hazards("int left = n[i];\nn[i + 1] = left;").shared.unwrap();
    assert_eq!((found.write.line, found.other.line), (3, 2));
    assert_eq!(hazards("n[i] = n[i] + f[i + 1]; n[i] += 2;").shared, None);
}

#[test]
fn only_what_has_no_value_is_filled() {
    let functions = "int some(int x) { if (x) return 1; } int all(int x) { return x; }";
    let body =
        "local int tile[4]; float a[2], set = 1, *p; float whole, part = modf(set, &whole); n[i] = some(all(i));";
    let filled = program(functions, body).with_unset_values_filled(b"k", &BuildOptions::default()).unwrap();
    let values = Vec::from_iter(filled.values.iter().map(|it| (it.name.as_str(), it.is_result, it.place.line)));
    assert_eq!(values, [("some", true, 1), ("a", false, 2)]);
}
