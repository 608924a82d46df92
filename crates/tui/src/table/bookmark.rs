//! Keeping the user's place when a live table is replaced by the next.

use skidless_analysis::table::Row;

use super::TableScreen;
use crate::scroll::Scroll;

/// It borrows nothing, so it outlives the table's profile.
pub struct Bookmark {
    event: Option<String>,
    search: String,
    /// `None` on the first row, where the cursor stays with whatever is hottest.
    row: Option<Vec<String>>,
    scroll: Scroll,
}

fn spelled(row: &Row<'_>) -> impl Iterator<Item = String> {
    row.values.iter().map(ToString::to_string)
}

impl TableScreen<'_> {
    pub fn bookmark(&self) -> Bookmark {
        Bookmark {
            event: self.table().map(|table| table.section.name.clone()),
            search: self.search.clone(),
            row: self.row().filter(|_| self.scroll.cursor > 0).map(|row| spelled(row).collect()),
            scroll: self.scroll,
        }
    }

    pub fn go_to(&mut self, Bookmark { event, search, row, scroll }: &Bookmark) {
        self.show_same(event.as_ref(), search);
        let line = row.as_ref().and_then(|values| {
            let is_it = |&at: &u32| spelled(&self.rows()[at as usize]).eq(values.iter().cloned());
            self.outline.rows.iter().position(is_it)
        });
        self.scroll = *scroll;
        self.scroll.cursor = line.unwrap_or(scroll.cursor);
    }

    pub fn has_open_tree(&self) -> bool {
        self.outline.lines.len() > self.outline.rows.len()
    }
}
