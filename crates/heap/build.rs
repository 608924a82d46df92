//! Compiles the library in `preload`, which the crate embeds. Cargo cannot depend on a `cdylib`, and
//! this one must be optimised whatever the profile.

use std::env::{var, var_os};
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-changed=src/protocol.rs");
    let library = PathBuf::from(var_os("OUT_DIR").expect("Cargo sets it")).join("preload.so");
    if !matches!(var("CARGO_CFG_TARGET_ARCH").as_deref(), Ok("x86_64" | "aarch64")) {
        return std::fs::write(library, []).expect("the build folder is writable");
    }
    let mut rustc = Command::new(var_os("RUSTC").expect("Cargo sets it"));
    rustc.args(["preload/lib.rs", "--crate-name=skidless_heap", "--crate-type=cdylib"]);
    rustc.args(["--edition=2024", "--target", &var("TARGET").expect("Cargo sets it")]);
    let options = "opt-level=3 lto panic=abort strip=debuginfo force-frame-pointers=yes \
                   force-unwind-tables=yes link-arg=-Wl,--build-id,-z,defs,-z,nodelete";
    rustc.args(options.split(' ').map(|option| format!("-C{option}")));
    if var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static")) {
        rustc.arg("-Ctarget-feature=-crt-static");
    }
    // Rust's routines for atomics need the stack protector's symbol where Debian built them. Only
    // glibc's loader has that, and the library must also load into musl programs.
    if var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("aarch64") {
        rustc.arg("-Ctarget-feature=-outline-atomics");
    }
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(library).status().expect("rustc runs");
    assert!(status.success(), "the library for `record --heap` does not compile");
}
