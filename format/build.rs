//! Lists each parameter name of the table once, for `Key`. A macro cannot do that, since it cannot drop repeats.

#[macro_use]
#[path = "src/table/calls.rs"]
mod calls;

macro_rules! names {
    ($($number:literal $name:ident $provider:tt ($($param:ident: $role:expr),*) -> $returns:expr => $action:expr;)*) => {
        std::collections::BTreeSet::from([$($(stringify!($param),)*)*])
    };
}

fn main() -> std::io::Result<()> {
    let names = Vec::from_iter(with_table_of_calls!(names)).join(" ");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets this for build scripts"));
    println!("cargo::rerun-if-changed=src/table/calls.rs");
    std::fs::write(folder.join("keys.rs"), format!("define_keys!({names});"))
}
