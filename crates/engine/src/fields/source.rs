//! Fields that say which source line ran.

use super::Field;

pub(super) fn fields() -> Vec<Field> {
    Vec::new()
}
