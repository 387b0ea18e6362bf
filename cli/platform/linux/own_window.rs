//! A file manager on Linux opens no terminal for a program, so there is never a window to keep open.

pub fn exists() -> bool {
    false
}

pub fn wait_for_key() {}
