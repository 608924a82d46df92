//! Keeps the names of the self-test's workloads among the dynamic symbols. Breakpoints and uprobes
//! are set by name, and a stripped program has no other symbols.

use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    let list = folder.join("dynamic-symbols");
    std::fs::write(&list, "{ skidless_self_test_*; };\n")?;
    println!("cargo::rustc-link-arg-bins=-Xlinker");
    println!("cargo::rustc-link-arg-bins=--dynamic-list={}", list.display());
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
