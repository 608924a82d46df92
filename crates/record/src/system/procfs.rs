//! What `/proc` says about other processes.

use std::fs;

pub fn threads_of(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn status(tid: i32, key: &str) -> Option<String> {
    let text = fs::read(format!("/proc/{tid}/status")).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
}

pub fn status_number(tid: i32, key: &str) -> Option<i32> {
    status(tid, key)?.parse().ok()
}

/// Whether `signal` is in one of the sets in a thread's status, such as `SigPnd`.
pub fn in_signal_set(tid: i32, key: &str, signal: i32) -> bool {
    let set = status(tid, key).and_then(|set| u64::from_str_radix(&set, 16).ok());
    set.is_some_and(|set| set >> (signal - 1) & 1 != 0)
}
