//! Fuzzes the rewriter. The input is a source, then optionally a zero byte and build options.

#![no_main]

use clreplay_source::{BuildOptions, CheckedLaunch, Error, Noise, ParsedProgram, Sampling, Watched};

/// Whether the tokens read the same when they are written out. A stray quote or `#` does not, nor does the name of a
/// predefined macro that the source has undefined.
fn has_stable_tokens(program: &ParsedProgram) -> bool {
    let tokens: Vec<_> = program.tokens().map(|token| token.0).collect();
    [&b" "[..], b" \n"].iter().all(|separator| {
        let again = ParsedProgram::parse(&tokens.join(*separator), &BuildOptions::default());
        again.is_ok_and(|again| again.tokens().map(|token| token.0).eq(tokens.iter().copied()))
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let (source, options) = (parts.next().unwrap_or_default(), BuildOptions::parse(parts.next().unwrap_or_default()));
    let Ok(program) = ParsedProgram::parse(source, &options) else { return };
    let is_stable = has_stable_tokens(&program);
    let most = Noise {
        near_zero: true,
        flushes: true,
        mixed_constants: true,
        concurrent: true,
        images: vec![(1, Sampling { linear: true, normalised: true, ..Sampling::default() })],
        group_size: Some([8, 1, 1]),
    };
    for kernel in program.kernels().into_iter().take(2) {
        _ = program.with_store_watch(kernel, &options, Watched::Bytes { argument: Some(0), offset: 0, size: 4 }, None);
        for skips_barriers in [false, true] {
            let mut launch = CheckedLaunch::default();
            launch.skips_barriers = skips_barriers;
            // Any bytes may come back as the log.
            _ = program.with_checks(kernel, &options, &launch).map(|checked| checked.log.read(input));
        }
        for noise in [&Noise::default(), &most] {
            let Ok(noisy) = program.with_noise(kernel, &options, noise) else { continue };
            let Some(copy) = is_stable.then_some(noisy.program) else { continue };
            let shown = || String::from_utf8_lossy(&copy.text);
            match ParsedProgram::parse(&copy.text, &copy.options) {
                Ok(again) => assert!(again.kernels().contains(&&copy.kernel[..]), "no kernel in:\n{}", shown()),
                Err(error) => assert!(error != Error::Nesting, "{error}:\n{}", shown()),
            }
        }
    }
});
