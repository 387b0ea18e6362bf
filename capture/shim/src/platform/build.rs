//! The shim's build script. On Linux it links the two libraries that were apart from libc before glibc 2.34, so that the
//! shim loads in an older container.

fn main() {
    println!("cargo::rerun-if-changed=src/platform/build.rs");
    if std::env::var_os("CARGO_CFG_UNIX").is_some() {
        println!(
            "cargo::rustc-link-arg-cdylib=-Wl,--push-state,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--pop-state"
        );
    }
}
