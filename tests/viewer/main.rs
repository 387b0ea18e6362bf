//! The viewer, on real traces and in Chromium. With `CLREPLAY_SCREENSHOTS=FOLDER`, each screen is saved in both themes.

mod bad_input;
mod calls;
mod corners;
mod keyboard;
mod memory;
mod runs;
mod safety;
mod source;

use clreplay_harness::{Browser, Lab, Viewer, program};

/// A lab with the trace of one case of `tests/programs/viewed.c`. New memory is not left to chance.
fn captured(case: &str, options: &str) -> Lab {
    let lab = Lab::new();
    lab.write("factor.h", "int scaled(int value) {\n    return 3 * value;\n}\n");
    lab.capture_with(options, program("viewed")).arg(case).fault("dirty byte=205").succeeds();
    lab
}

fn view(lab: &Lab) -> Viewer {
    Viewer::start(lab.clreplay("view app.cltrace"))
}

/// Runs the command that the page shows at this place, and gives what it prints.
fn shown_command(lab: &Lab, browser: &Browser, place: usize) -> String {
    let command = browser.texts("footer code").swap_remove(place);
    let script = format!("clreplay() {{ \"$0\" \"$@\"; }}; {command}");
    lab.bare("bash").arg("-c").arg(script).arg(clreplay_harness::executable()).run().stdout
}
