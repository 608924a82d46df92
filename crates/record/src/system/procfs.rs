//! What the kernel says about other processes.

use std::fs;
use std::time::{Duration, SystemTime};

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

pub fn started(pid: i32) -> Option<SystemTime> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let ticks: f64 = stat_fields(&text)?.get(22 - 3)?.parse().ok()?;
    let since_boot =
        Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64);
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let age = Duration::try_from(now).ok()?.saturating_sub(since_boot);
    SystemTime::now().checked_sub(age)
}

/// The fields of a `stat` file from the third, which follows the name.
pub fn stat_fields(text: &[u8]) -> Option<Vec<&str>> {
    let after_name = text.rsplit(|&byte| byte == b')').next()?;
    Some(str::from_utf8(after_name).ok()?.split_ascii_whitespace().collect())
}

/// Whether a thread is running or wants to. `None` once it has ended.
pub fn is_runnable(tid: i32) -> Option<bool> {
    let state = status(tid, "State").filter(|state| !state.starts_with(['Z', 'X']))?;
    Some(state.starts_with('R'))
}
