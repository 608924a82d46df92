//! Names for the numbers in a branch entry's flags.

/// The `type` that says that the real one is in `new_type`.
const EXTENDED_TYPE: u8 = 15;

#[rustfmt::skip]
const TYPES: [&str; 14] = [
    "COND", "UNCOND", "IND", "CALL", "IND_CALL", "RET", "SYSCALL", "SYSRET", "COND_CALL",
    "COND_RET", "ERET", "IRQ", "SERROR", "NO_TX",
];

const NEW_TYPES: [&str; 8] =
    ["FAULT_ALGN", "FAULT_DATA", "FAULT_INST", "ARCH_1", "ARCH_2", "ARCH_3", "ARCH_4", "ARCH_5"];

/// The kind of branch as `perf script -F brstack` names it. perf prints nothing for `None`.
pub fn branch_type_name(branch_type: u8, new_type: u8) -> Option<&'static str> {
    match branch_type {
        EXTENDED_TYPE => NEW_TYPES.get(usize::from(new_type)).copied(),
        _ => counting_from_one(&TYPES, branch_type),
    }
}

/// The outcome of speculation as `perf script -F brstack` names it. perf prints `-` for `None`.
pub fn branch_speculation_name(speculation: u8) -> Option<&'static str> {
    const NAMES: [&str; 3] = ["SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH", "SPEC_CORRECT_PATH"];
    counting_from_one(&NAMES, speculation)
}

/// The privilege level of a branch, which `perf script` does not print.
pub fn branch_privilege_name(privilege: u8) -> Option<&'static str> {
    counting_from_one(&["user", "kernel", "hypervisor"], privilege)
}

/// In each of these fields 0 means unknown.
fn counting_from_one(names: &[&'static str], number: u8) -> Option<&'static str> {
    names.get(usize::from(number.checked_sub(1)?)).copied()
}
