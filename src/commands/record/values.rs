//! The values of `record`'s flags.

use std::time::Duration;

use skidless_record::Switching;

/// `None` is the kernel's limit.
#[derive(Clone, Copy)]
pub struct Frequency(pub Option<u64>);

pub fn frequency(text: &str) -> Result<Frequency, &'static str> {
    match text.parse() {
        Ok(hertz @ 1..) => Ok(Frequency(Some(hertz))),
        _ if text.eq_ignore_ascii_case("max") => Ok(Frequency(None)),
        _ => Err("give a number above 0, or `max`"),
    }
}

pub fn clock(text: &str) -> Result<i32, &'static str> {
    match text.to_lowercase().trim_start_matches("clock_") {
        "realtime" | "real" | "0" => Ok(0),
        "monotonic" | "mono" | "1" => Ok(1),
        "monotonic_raw" | "raw" | "4" => Ok(4),
        "boottime" | "boot" | "7" => Ok(7),
        "tai" | "11" => Ok(11),
        _ => Err("choose monotonic, monotonic_raw, realtime, boottime or tai"),
    }
}

/// A number that ends in one of `units`.
fn with_unit(text: &str, units: [(char, u64); 4]) -> Option<u64> {
    units.iter().find_map(|&(unit, factor)| {
        text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(factor)
    })
}

fn bytes(text: &str) -> Option<u64> {
    with_unit(text, [('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)])
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    bytes(text).ok_or("give a number that ends in B, K, M or G")
}

/// Rounds up to a power of two.
pub fn ring_size(text: &str) -> Result<usize, &'static str> {
    let in_pages = || text.parse::<u64>().ok()?.checked_mul(rustix::param::page_size() as u64);
    let size = bytes(text).or_else(in_pages).filter(|size| (1..=1 << 32).contains(size));
    size.map(|size| size.next_power_of_two() as usize)
        .ok_or("give a number of pages, or a size up to 4G")
}

pub fn threads(text: &str) -> Result<usize, &'static str> {
    match text.parse() {
        Ok(count @ 1..) => Ok(count),
        _ if text == "cpu" => Ok(usize::MAX),
        _ => Err("give `cpu` or a number of threads; perf's other layouts are not supported"),
    }
}

pub fn switching(text: &str) -> Result<Switching, &'static str> {
    let mut switching = Switching::default();
    for when in text.split(',') {
        let seconds = with_unit(when, [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)]);
        match (bytes(when), seconds) {
            _ if when == "signal" => switching.on_signal = true,
            (Some(size @ 1..), _) => switching.at_size = Some(size),
            (_, Some(seconds @ 1..)) => switching.every = Some(Duration::from_secs(seconds)),
            _ => return Err("give `signal`, a size (B, K, M, G) or a time (s, m, h, d)"),
        }
    }
    Ok(switching)
}

#[derive(Clone, Default)]
pub struct Delay {
    pub starts_disabled: bool,
    pub schedule: Vec<(Duration, bool)>,
}

pub fn delay(text: &str) -> Result<Delay, &'static str> {
    let time = |text: &str| text.parse().ok().map(Duration::from_millis);
    let range = |range: &str| {
        let (start, end) = range.split_once('-')?;
        Some([(time(start)?, true), (time(end)?, false)])
    };
    let schedule = match (text, time(text)) {
        ("0", _) => return Ok(Delay::default()),
        ("-1", _) => Some(Vec::new()),
        (_, Some(start)) => Some(vec![(start, true)]),
        _ => text.split(',').map(range).collect::<Option<Vec<_>>>().map(|ranges| ranges.concat()),
    };
    let schedule = schedule.filter(|schedule| schedule.is_sorted_by_key(|(time, _)| *time));
    let schedule = schedule.ok_or("give milliseconds, -1, or rising ranges such as 10-20,40-50")?;
    Ok(Delay { starts_disabled: true, schedule })
}
