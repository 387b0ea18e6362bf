//! Fuzzes the reader of OpenCL C. The input is a source, then optionally a zero byte and build options.

#![no_main]

use clreplay_source::{BuildInput, BuildOptions, DeviceFeatures, OutlineNode, lex};
use std::ops::Range;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let (source, options) = (parts.next().unwrap_or_default(), BuildOptions::parse(parts.next().unwrap_or_default()));
    lex(source).for_each(|lexeme| drop(lexeme.spelling(source)));
    let _ = BuildOptions::parse(&options.without_includes().to_bytes()).is_fast_math();

    let build =
        BuildInput { source, options: &options, working_directory: b"/app", headers: &[(b"given.h", b"int given;")] };
    let read = &mut |path: &[u8]| path.ends_with(b"self.h").then(|| source.to_vec());
    // The spans are of the source itself only if it includes nothing.
    let is_whole = build.includes(read).is_ok_and(|found| found.flattened == source);
    let Ok(program) = build.program(&DeviceFeatures::default(), read) else { return };
    let _ = program.tokens().count();
    let is_inside = |span: &Range<usize>| !is_whole || source.get(span.clone()).is_some();
    for OutlineNode { span, body, .. } in program.outline() {
        assert!(is_inside(&span) && body.is_none_or(|body| span.start <= body.start && body.end <= span.end));
    }
    let unused = program.unused_by(&Vec::from_iter(program.kernels().pop()));
    assert!(unused.iter().all(is_inside) && unused.windows(2).all(|two| two[0].end <= two[1].start));
    for kernel in program.kernels().into_iter().take(4) {
        let _ = (program.location(kernel), program.behaviour(kernel));
        let parameters = program.signature(kernel).into_iter().flat_map(|signature| signature.parameters);
        for layout in parameters.filter_map(|parameter| parameter.layout) {
            for offset in [0, 5, layout.size().wrapping_sub(1), layout.size(), u64::MAX] {
                let _ = (layout.uniform(), layout.scalar_at(offset), layout.path_at(offset));
            }
        }
    }
});
