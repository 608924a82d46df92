//! Fields of a memory access.

use super::Field;

pub(super) fn fields() -> Vec<Field> {
    Vec::new()
}
