//! Registers as fields.

use super::Field;

pub(super) fn fields() -> Vec<Field> {
    Vec::new()
}
