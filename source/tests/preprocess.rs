//! Options, includes and macro expansion.

use clreplay_source::{BuildInput, BuildOptions, DeviceFeatures, Error, FoundIncludes, OptionKind, ParsedProgram, lex};

fn includes(source: &str, options: &str, files: &[(&str, &str)]) -> Result<FoundIncludes, Error> {
    let options = BuildOptions::parse(options.as_bytes());
    let headers: [(&[u8], &[u8]); 2] = [(b"named/a.h", b"#include \"../b.h\""), (b"b.h", b"from_b")];
    let build =
        BuildInput { source: source.as_bytes(), options: &options, working_directory: b"/app", headers: &headers };
    build.includes(&mut |path| files.iter().find(|file| file.0.as_bytes() == path).map(|file| file.1.into()))
}

fn paths(includes: &FoundIncludes) -> Vec<&str> {
    includes.files.iter().map(|file| str::from_utf8(&file.path).unwrap()).collect()
}

/// Each token with its file and line, as a device with `extensions` and no files sees `source`.
fn located(source: &[u8], extensions: &str) -> Vec<String> {
    let build = BuildInput { source, options: &BuildOptions::default(), working_directory: b"/", headers: &[] };
    let device = DeviceFeatures { extensions: extensions.as_bytes(), ..DeviceFeatures::default() };
    let program = build.program(&device, &mut |_| None).unwrap();
    program
        .tokens()
        .map(|(text, at)| format!("{} {}:{}", text.escape_ascii(), at.file.escape_ascii(), at.line))
        .collect()
}

fn expand(source: &str) -> Result<String, Error> {
    let program = ParsedProgram::parse(source.as_bytes(), &BuildOptions::default())?;
    Ok(program.tokens().map(|(text, _)| str::from_utf8(text).unwrap()).collect::<Vec<_>>().join(" "))
}

#[test]
fn options_split_at_spaces_outside_quotes() {
    let text = br#"-I "/a b" -I"/c d" -D N=4 "-DS=x y" -DC='c' -include k.h -cl-nv-verbose -cl-fast-relaxed-math -w"#;
    let options = BuildOptions::parse(text);
    let kinds: Vec<_> = options.iter().map(|option| option.kind.clone()).collect();
    let expected = [
        OptionKind::IncludeFolder(b"/a b".into()),
        OptionKind::IncludeFolder(b"/c d".into()),
        OptionKind::Define(b"N=4".into()),
        OptionKind::Define(b"S=x y".into()),
        OptionKind::Define(b"C='c'".into()),
        OptionKind::Include(b"k.h".into()),
        OptionKind::Vendor("NVIDIA"),
        OptionKind::FastMath,
        OptionKind::Standard,
    ];
    assert_eq!(kinds, expected);
    assert_eq!(options.to_bytes(), text);
    assert!(options.without_includes().to_bytes().starts_with(br#"-D N=4 "-DS=x y" -DC='c' -cl-nv"#));
}

#[test]
fn lexemes_keep_their_spans_through_splices_and_comments() {
    let text = b"\xEF\xBB\xBFab\\\r\nc /* x\n */ >>= 1e+3f // y \\\n z\r'\\''";
    let found: Vec<_> = lex(text).map(|lexeme| (lexeme.spelling(text).into_owned(), lexeme.line)).collect();
    assert_eq!(found, [(b"abc".into(), 1), (b">>=".into(), 3), (b"1e+3f".into(), 3), (b"'\\''".into(), 5)]);
    assert_eq!(lex(text).next().unwrap().span, 3..9);
}

#[test]
fn macros_expand_as_in_c() {
    for (source, expected) in [
        ("#define a a + b\n#define b a\na", "a + a"),
        ("#define f(x) x * g\n#define g(x) f(x)\nf(2)(9)", "2 * 9 * g"),
        ("#define cat(a, b) a ## b\n#define N 4\n#define x(a, b) cat(a, b)\ncat(v, N) x(v, N) cat(, y)", "vN v4 y"),
        ("#define s(x) #x\ns( a  \"b\" )", r#""a \"b\"""#),
        ("#define p(f, ...) q(f, ## __VA_ARGS__)\np(1) p(1, 2, (3, 4))", "q ( 1 ) q ( 1 , 2 , ( 3 , 4 ) )"),
        ("#define f(x) [x]\nf f(\n#if 0\nit's\n#else\n2\n#endif\n)", "f [ 2 ]"),
        ("#define D defined(D)\n#if D && -1 > 0u && (0 ? 1 / 0 : 3) == 3 && !NONE\nyes\n#elif 1\nno\n#endif", "yes"),
    ] {
        assert_eq!(expand(source).unwrap(), expected, "{source}");
    }
}

#[test]
fn a_source_without_includes_is_unchanged() {
    let source = "\u{FEFF}#define A 1\r\n#include \"absent.h\"\r\n#pragma once\r\nA";
    let found = includes(source, "", &[]).unwrap();
    assert_eq!(found.flattened, source.as_bytes());
    assert_eq!(found.missing, [b"absent.h"]);
}

#[test]
fn only_files_that_some_device_reads_are_taken() {
    let source = "#if 0\n#include \"dead.h\"\n#endif\n#ifdef FAST\n#include \"dead.h\"\n#endif\n\
        #ifdef cl_khr_fp64\n#define WIDE\n#include <double.h>\n#else\n#include \"/abs/single.h\"\n\
        #ifdef WIDE\n#include \"dead.h\"\n#endif\n#endif\n\
        #if defined(__NV_CL_C_VERSION) && N > 9\n#include \"dead.h\"\n#endif\n\
        #define S(x) #x\n#define X(x) S(x)\n#include X(DIR/by_macro.h)\n";
    let guarded = "#ifndef __G_H__\n#define __G_H__\n#define MODE 1\n#endif\n#if MODE != 1\n#include <dead.h>\n#endif\n\
        #include \"beside.h\"";
    let files = [
        ("/app/dead.h", ""),
        ("/app/my inc/double.h", ""),
        ("/abs/single.h", ""),
        ("/app/sub/by_macro.h", guarded),
        ("/app/sub/beside.h", ""),
    ];
    let found = includes(source, "-I \"./my inc\" -DN=2 -D DIR=sub", &files).unwrap();
    assert_eq!(paths(&found), files[1..].iter().map(|file| file.0).collect::<Vec<_>>());
}

#[test]
fn flattened_text_keeps_files_and_lines_on_every_device() {
    let source = "#line 10 \"k.cl\"\n#ifdef cl_x\n#include \"once.h\"\n#endif\nmid\n#include \"./sub/../once.h\" /*\n*/\n\
        #include \"named/a.h\"\n#if __has_include(\"first.h\")\nend\n#endif";
    let once = "\u{FEFF}#pragma once\r\nonce \\";
    let files = [("/app/once.h", once), ("/app/sub/../once.h", once), ("/app/first.h", "first")];
    let flattened = includes(source, "-include first.h", &files).unwrap().flattened;
    let (first, last) = ("first /app/first.h:1", ["from_b b.h:1", "end k.cl:18"]);
    assert_eq!(located(&flattened, "cl_x"), [[first, "once /app/once.h:2", "mid k.cl:13"].as_slice(), &last].concat());
    assert_eq!(
        located(&flattened, ""),
        [[first, "mid k.cl:13", "once /app/sub/../once.h:2"].as_slice(), &last].concat()
    );
}

#[test]
fn an_include_whose_name_depends_on_the_device_keeps_the_choice() {
    let source = "#ifdef cl_x\n#define H \"x.h\"\n#else\n#define H \"y.h\"\n#endif\n#include H\nend";
    let found = includes(source, "", &[("/app/x.h", "x"), ("/app/y.h", "y")]).unwrap();
    assert_eq!(located(&found.flattened, "cl_x"), ["x /app/x.h:1", "end program.cl:7"]);
    assert_eq!(located(&found.flattened, ""), ["y /app/y.h:1", "end program.cl:7"]);
}

#[test]
fn sources_past_a_limit_are_refused() {
    let include = "#include \"a.h\"\n";
    assert_eq!(includes(include, "", &[("/app/a.h", include)]), Err(Error::Nesting));
    assert_eq!(expand(&"#if 1\n".repeat(1000)), Err(Error::Nesting));
    assert_eq!(expand(&format!("#define f(x) x\n{}", "f(".repeat(1000))), Err(Error::Nesting));
    let bomb = format!("#define f(x) {}\nf(f(f(f(1))))", "x ".repeat(200));
    assert_eq!(expand(&bomb), Err(Error::Expansion));
}

#[test]
fn scrambled_sources_cause_no_panic() {
    let words: Vec<_> = "\n#if |\n#ifdef |\n#else\n|\n#elif |\n#endif\n|\n#define |\n#undef |\n#include |\n#line |\n|\
        \n#pragma once\n|\\\n|\"a.h\"|<a.h>|cl_x|a|f|f(|(|)|,|...|#|##|defined|__has_include(|1|0.5f|\"|/*|*/|{|}|[|]|;|\
        *|&|=|?|:|.|struct|union|enum|typedef|int|float3|global|sizeof|for|return|atomic_inc(|kernel void k(global int *a) {"
        .split('|')
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut followed = 0;
    for _ in 0..4000 {
        let mut text =
            || (0..random.usize(..30)).map(|_| words[random.usize(..words.len())]).collect::<Vec<_>>().join(" ");
        let (source, header) = (text(), text());
        let Ok(found) = includes(&source, "", &[("/app/a.h", &header)]) else { continue };
        let program = ParsedProgram::parse(&found.flattened, &BuildOptions::default());
        followed += program.ok().and_then(|program| program.behaviour(b"k")).iter().count();
    }
    assert!(followed > 0);
}

#[test]
fn include_next_goes_on_in_the_later_folders() {
    let files = [("/app/a/x.h", "#include_next <x.h>\nouter"), ("/app/b/x.h", "inner")];
    let found = includes("#include <x.h>", "-Ia -Ib", &files).unwrap();
    assert_eq!(located(&found.flattened, ""), ["inner /app/b/x.h:1", "outer /app/a/x.h:2"]);
}

#[test]
fn includes_recorded_on_windows_are_found_by_its_rules() {
    let options = BuildOptions::parse(br#"-I "D:\my inc\\" -I cl -DX"#);
    let source = b"#include <Sub\\A.h>\n#include \"\\top.h\"\n#include <c.h>";
    let files = [
        ("D:/my inc/Sub/A.h", "#include \"..\\b.h\""),
        ("D:/my inc/b.h", "from_b"),
        ("C:/top.h", ""),
        ("C:/app/cl/c.h", ""),
    ];
    let build = BuildInput { source, options: &options, working_directory: br"C:\app", headers: &[] };
    let found = build.includes(&mut |path| files.iter().find(|it| it.0.as_bytes() == path).map(|it| it.1.into()));
    assert_eq!(paths(&found.unwrap()), files.map(|it| it.0));
    assert_eq!(options.without_includes().to_bytes(), b"-DX");
}
