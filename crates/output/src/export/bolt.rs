//! BOLT's pre-aggregated profile, which `perf2bolt --pa` reads.

use std::io::{self, Write};

use skidless_analysis::branches::BinaryProfile;

pub fn write(profile: &BinaryProfile, out: &mut dyn Write) -> io::Result<()> {
    for ((from, to), taken) in &profile.branches {
        // No function is at address 0, so it stands for other binaries.
        let (from, to) = (from.unwrap_or(0), to.unwrap_or(0));
        writeln!(out, "B {from:x} {to:x} {} {}", taken.count, taken.mispredicted)?;
    }
    for (range, count) in &profile.ranges {
        let kind = if range.from_within { 'F' } else { 'f' };
        writeln!(out, "{kind} {:x} {:x} {count}", range.start, range.last)?;
    }
    Ok(())
}
