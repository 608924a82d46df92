//! Fields of one entry of a branch stack.

use super::Field;

pub(super) fn fields() -> Vec<Field> {
    Vec::new()
}
