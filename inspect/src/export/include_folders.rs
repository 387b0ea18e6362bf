//! Keeps the form of `-I` options in a build that failed because the driver did not find a file through them.
//!
//! The program's sources have their includes in place, so they need no `-I`, and a driver that mistakes those options
//! would pass. So each gets a folder with one empty header, which the source includes.

use super::{Error, Translator, syntax};
use clreplay_format::{Call, Fact, Key};
use clreplay_model::TranslationUnit;
use clreplay_source::{BuildOptions, OptionKind};
use opencl_sys as cl;

/// What compilers say of a file that they do not find.
const NOT_FOUND: [&str; 3] = ["file not found", "no such file", "cannot open"];

fn may_have_failed_over_folders(build: &Call) -> bool {
    let lacks_file = |fact: &Fact| match fact {
        Fact::Built(built) => NOT_FOUND.iter().any(|words| built.log.lossy().to_lowercase().contains(words)),
        _ => false,
    };
    let rejections = [cl::CL_INVALID_BUILD_OPTIONS, cl::CL_INVALID_COMPILER_OPTIONS];
    build.failure().is_some_and(|status| rejections.contains(&status.0) || build.facts().any(lacks_file))
}

/// An option with the same flag, spacing and quotes as this one, for a folder whose name is `stem` or, if the recorded
/// one has a space, begins with it. Gives the option and the folder.
pub(crate) fn with_other_folder(option: &[u8], recorded: &[u8], stem: &str) -> (Vec<u8>, String) {
    let flag = ["-isystem", "-iquote"].into_iter().find(|flag| option.starts_with(flag.as_bytes())).unwrap_or("-I");
    let space = if option.get(flag.len()).is_some_and(u8::is_ascii_whitespace) { " " } else { "" };
    let quote = ["\"", "'"].into_iter().find(|quote| option.ends_with(quote.as_bytes())).unwrap_or_default();
    let folder = if recorded.contains(&b' ') { format!("{stem} with spaces") } else { stem.into() };
    let written = if quote.is_empty() { folder.replace(' ', "\\ ") } else { folder.clone() };
    (format!("{flag}{space}{quote}{written}{quote}").into_bytes(), folder)
}

impl Translator<'_> {
    pub(super) fn keep_include_folders(&mut self, build: &Call, unit: &mut TranslationUnit) -> Result<(), Error> {
        let has_folders = unit.options.iter().any(|option| matches!(option.kind, OptionKind::IncludeFolder(_)));
        if has_folders || !may_have_failed_over_folders(build) {
            return Ok(());
        }
        let (mut options, mut includes) = (unit.options.to_bytes(), String::new());
        for (number, option) in BuildOptions::parse(build.get(Key::options).bytes()).iter().enumerate() {
            let OptionKind::IncludeFolder(recorded) = &option.kind else { continue };
            let stem = format!("include{}-{number}", build.index);
            let (text, folder) = with_other_folder(&option.text, recorded, &stem);
            let header = format!("{folder}/{stem}.h");
            self.files.write_in_folder(&header, b"/* The build finds this file only through its -I option. */\n")?;
            self.listing.add(&format!("require_in_working_folder({});", syntax::string(header.as_bytes())));
            options.extend([&b" "[..], &text].concat());
            includes += &format!("#include \"{stem}.h\"\n");
        }
        if !includes.is_empty() {
            unit.text = [includes.as_bytes(), b"#line 1\n", &unit.text].concat();
            unit.options = BuildOptions::parse(&options);
        }
        Ok(())
    }
}
