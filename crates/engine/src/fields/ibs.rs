//! Fields of AMD's IBS registers.

use super::Field;

pub(super) fn fields() -> Vec<Field> {
    Vec::new()
}
