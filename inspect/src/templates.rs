//! Sets up the template engine for generated files.

use minijinja::{AutoEscape, Environment, UndefinedBehavior};

/// An engine in which a line that holds only a tag leaves nothing, and a misspelt name is an error.
pub(crate) fn engine(escape: AutoEscape) -> Environment<'static> {
    let mut engine = Environment::new();
    engine.set_trim_blocks(true);
    engine.set_lstrip_blocks(true);
    engine.set_keep_trailing_newline(true);
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_auto_escape_callback(move |_| escape);
    engine.add_filter("demangled", |name: &str| clreplay_model::readable_kernel_name(name).into_owned());
    engine
}
