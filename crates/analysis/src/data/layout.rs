//! A type from its first byte to its last: members, holes and the borders of cache lines.

use std::ops::Range;

use skidless_engine::Weight;
use skidless_engine::memory::CACHE_LINE;

use super::TypeCost;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry<'t> {
    Member {
        name: &'t str,
        type_name: &'t str,
    },
    /// A sampled part of the member above, such as `items[].key`.
    Part {
        name: &'t str,
    },
    Hole,
    /// The start of a cache line, if the object starts on one, and how many of its bytes hot code uses.
    Line {
        used: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct LayoutRow<'t> {
    pub entry: Entry<'t>,
    pub offset: u64,
    pub size: Option<u64>,
    pub weight: Weight,
}

/// In order, without overlaps.
pub(super) fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|it| it.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}

impl TypeCost<'_> {
    /// The bytes of the cache line at `offset` that belong to the type, and those that hot code uses.
    pub fn line_at(&self, offset: u64) -> Option<(u64, u64)> {
        let start = offset / CACHE_LINE * CACHE_LINE;
        let end = start.saturating_add(CACHE_LINE).min(self.layout.as_ref()?.size);
        let used = self.used.iter().map(|it| it.end.min(end).saturating_sub(it.start.max(start)));
        (start < end).then(|| (end - start, used.sum()))
    }

    /// Empty for a type without members. A line that lies wholly within one member has no row,
    /// unless a sampled part starts in it.
    pub fn rows(&self) -> Vec<LayoutRow<'_>> {
        let Some(layout) = self.layout.as_ref().filter(|it| !it.members.is_empty()) else {
            return Vec::new();
        };
        let mut sampled = Vec::from_iter(&self.members);
        sampled.sort_by_key(|it| (it.offset, &it.name));
        let (mut rows, mut end, mut line) = (Vec::new(), 0, None);
        let mut push = |entry, offset: u64, size, weight| {
            if line < Some(offset / CACHE_LINE)
                && let Some((size, used)) = self.line_at(offset)
            {
                line = Some(offset / CACHE_LINE);
                let (entry, offset) = (Entry::Line { used }, offset / CACHE_LINE * CACHE_LINE);
                rows.push(LayoutRow { entry, offset, size: Some(size), weight: Weight::default() });
            }
            rows.push(LayoutRow { entry, offset, size, weight });
        };
        for member in &layout.members {
            if member.offset > end {
                push(Entry::Hole, end, Some(member.offset - end), Weight::default());
            }
            let bytes = member.offset..=member.offset.saturating_add(member.size);
            let parts = sampled.iter().filter(|it| {
                let rest =
                    it.name.strip_prefix(&member.name).filter(|_| bytes.contains(&it.offset));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', '|']))
            });
            let entry = Entry::Member { name: &member.name, type_name: &member.type_name };
            push(entry, member.offset, Some(member.size), parts.clone().map(|it| it.weight).sum());
            for part in parts.filter(|it| it.name[member.name.len()..].contains(['.', '|'])) {
                push(Entry::Part { name: &part.name }, part.offset, None, part.weight);
            }
            end = end.max(*bytes.end());
        }
        if layout.size > end {
            push(Entry::Hole, end, Some(layout.size - end), Weight::default());
        }
        rows
    }
}
