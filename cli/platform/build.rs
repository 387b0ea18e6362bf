//! Gives the executable's main thread as much stack on Windows as it has on Linux. Workers run kernels on it.

fn main() {
    const STACK: u32 = 8 << 20;
    let target = |part: &str| std::env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    match (&target("OS")[..], &target("ENV")[..]) {
        ("windows", "msvc") => println!("cargo::rustc-link-arg-bins=/STACK:{STACK}"),
        ("windows", _) => println!("cargo::rustc-link-arg-bins=-Wl,--stack,{STACK}"),
        _ => {}
    }
    println!("cargo::rerun-if-changed=cli/platform/build.rs");
}
