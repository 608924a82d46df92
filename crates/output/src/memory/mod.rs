//! The views of `mem report` and `c2c report`.

pub mod lines;
pub mod table;

/// As in "2 accesses".
fn accesses(count: u64) -> String {
    format!("{count} access{}", if count == 1 { "" } else { "es" })
}
