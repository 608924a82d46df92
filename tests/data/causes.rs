//! Where the samples of a known stall land, on the real processor.

use skidless_testkit::{need, text};

use crate::rig::{TIMER, recorded};

#[test]
fn each_stall_is_ascribed_to_its_instruction() {
    let source = include_str!("programs/stalls.c");
    let scratch = need!(recorded("gcc stalls.c -O1 -g", source, &format!("{TIMER} ./stalls")));
    for (function, mnemonic, operand, least) in [
        ("miss_after_division", "mov ", ",8)", 60.0),
        ("signed_division", "idiv ", "", 60.0),
        ("mispredicted", "js ", "", 30.0),
    ] {
        let rows = scratch.rows(&format!("annotate {function}"));
        let marked =
            rows.iter().filter_map(|row| Some((row["likely_cause_percent"].as_f64()?, row)));
        let listing = || scratch.skidless(&format!("annotate {function}")).stdout;
        let (percent, row) = marked
            .max_by(|one, other| one.0.total_cmp(&other.0))
            .unwrap_or_else(|| panic!("{}", listing()));
        let instruction = text(&row["instruction"]);
        let is_it = instruction.starts_with(mnemonic) && instruction.contains(operand);
        assert!(is_it && percent >= least, "{}", listing());
    }
}
