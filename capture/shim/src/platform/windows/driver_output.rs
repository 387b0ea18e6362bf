//! No Windows driver's `printf` output is copied, so a launch that can print gets no such fact.

pub fn start_copying() -> bool {
    false
}

pub fn is_copying(_library: &str) -> bool {
    false
}
