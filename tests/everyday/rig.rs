use skidless_testkit::{Finished, Scratch, perf_events};

/// A folder with the link `perf`, and the program `app` with the functions `seventy` and `thirty`.
pub fn with_link() -> Option<Scratch> {
    let (scratch, ()) = (Scratch::default(), perf_events()?);
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_skidless"), scratch.path("perf")).unwrap();
    let source = include_str!("../programs/seventy_thirty.c");
    scratch.build("gcc", "app.c", source, "-O0 -g -fno-omit-frame-pointer")?;
    Some(scratch)
}

/// Runs a script in which `perf` is the link.
pub fn shell(scratch: &Scratch, script: &str) -> Finished {
    scratch.strict_shell(&format!("PATH=$PWD:$PATH; {script}"))
}
