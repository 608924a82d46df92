//! llvm-profgen's unsymbolized profile, which `llvm-profgen --unsymbolized-profile` reads.

use std::collections::BTreeMap;
use std::io::{self, Write};

use skidless_analysis::branches::BinaryProfile;

/// llvm-profgen's address for anything in another binary.
const EXTERNAL: u64 = 1;
const PAGE: u64 = 4096;

pub fn write(profile: &BinaryProfile, out: &mut dyn Write) -> io::Result<()> {
    let mut ranges = BTreeMap::new();
    for (range, count) in &profile.ranges {
        *ranges.entry((range.start, range.last)).or_default() += count;
    }
    let branches = profile
        .branches
        .iter()
        .filter_map(|(&(from, to), taken)| Some(((from.unwrap_or(EXTERNAL), to?), taken.count)));
    // Addresses count from the page on which the code begins.
    let base = profile.code_start / PAGE * PAGE;
    for (counts, separator) in [(ranges, "-"), (branches.collect::<BTreeMap<_, u64>>(), "->")] {
        writeln!(out, "{}", counts.len())?;
        for ((first, second), count) in counts {
            let (first, second) = (first.wrapping_sub(base), second.wrapping_sub(base));
            writeln!(out, "{first:x}{separator}{second:x}:{count}")?;
        }
    }
    Ok(())
}
