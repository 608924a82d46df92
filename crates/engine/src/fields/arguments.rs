//! A function's arguments at its entry.

use super::Field;

pub(super) fn fields() -> Vec<Field> {
    Vec::new()
}

/// A field whose name the user makes up, such as `arg.len`.
pub(super) fn named(_: &str) -> Option<Field> {
    None
}
