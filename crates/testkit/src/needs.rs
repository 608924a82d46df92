//! Things outside the repository that a test may need. Each gives `None` after saying why.

use std::io::Write;
use std::path::PathBuf;

/// Unwraps one of this module's answers, or ends the test.
#[macro_export]
macro_rules! need {
    ($answer:expr) => {
        match $answer {
            Some(found) => found,
            None => return,
        }
    };
}

/// Says that the running test was skipped. For what a machine cannot have, such as a PMU.
pub fn skip<T>(why: &str) -> Option<T> {
    let thread = std::thread::current();
    // Not `eprintln!`, whose output the harness hides for a passing test.
    let line = format!("skipped {}: {why}\n", thread.name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
    None
}

/// Like [`skip`], for what CI installs: there, it is a failure.
fn missing<T>(why: &str) -> Option<T> {
    assert!(std::env::var_os("CI").is_none(), "{why}");
    skip(why)
}

/// An empty variable says that the thing is known to be absent, so even CI only skips.
fn named_by(variable: &str, what: &str) -> Option<PathBuf> {
    match std::env::var_os(variable).map(PathBuf::from) {
        Some(path) if path.exists() => Some(path),
        Some(path) if path.as_os_str().is_empty() => skip(&format!("set {variable} to {what}")),
        _ => missing(&format!("set {variable} to {what}")),
    }
}

/// The folder of real recordings.
pub fn corpus() -> Option<PathBuf> {
    named_by("SKIDLESS_CORPUS", "the folder of test recordings")
}

/// The reference perf.
pub fn perf_6_12() -> Option<PathBuf> {
    named_by("SKIDLESS_PERF", "a perf 6.12 executable")
}

/// A program on `PATH`.
pub fn tool(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .or_else(|| missing(&format!("{name} is not installed")))
}
