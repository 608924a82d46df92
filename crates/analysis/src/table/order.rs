//! The order of rows. Ties go by content, so it never depends on which worker saw a row first.

use std::cmp::Reverse;

use foldhash::HashMap;
use skidless_engine::{Key, Profile, TextId, Weight};

use super::{Node, Query, Row};

/// A row before its values are spelled.
pub(super) struct Counted<'k> {
    pub keys: &'k [Key],
    pub own: Weight,
    pub total: Weight,
    pub tree: Vec<Node>,
}

/// Each text's place in alphabetical order.
fn text_ranks(rows: &[Counted<'_>], profile: &Profile) -> HashMap<TextId, u64> {
    let keys = rows.iter().flat_map(|row| row.keys);
    let mut ranks: HashMap<TextId, u64> = HashMap::default();
    ranks
        .extend(keys.filter_map(|key| if let Key::Text(id) = key { Some((*id, 0)) } else { None }));
    let mut texts: Vec<_> = ranks.keys().map(|&id| (profile.texts.get(id), id)).collect();
    texts.sort_unstable();
    ranks.extend(texts.into_iter().map(|(_, id)| id).zip(0..));
    ranks
}

pub(super) fn sorted<'k, 'p>(
    counted: impl Iterator<Item = Counted<'k>>,
    whole: Weight,
    query: &Query,
    profile: &'p Profile,
) -> Vec<Row<'p>> {
    let mut rows =
        Vec::from_iter(counted.filter(|row| row.total.percent_of(whole) >= query.least_percent));
    let ranks = text_ranks(&rows, profile);
    let comparable = |key: &Key| match *key {
        Key::Text(id) => Ok(ranks[&id]),
        other => Err(other),
    };
    // Most rows tie on a sample or two. This settles nearly all ties without leaving the array.
    let digest = |key: &Key| match *key {
        Key::Text(id) => ranks[&id],
        Key::Unsigned(number) | Key::Address(number) => number,
        Key::Unmapped(address) => address.saturating_add(ranks.len() as u64),
        Key::Signed(number) => number.wrapping_sub(i64::MIN) as u64,
        Key::Task(_, id) => i64::from(id).wrapping_sub(i64::MIN) as u64,
        _ => u64::MAX,
    };
    let rank = |(index, row): (usize, &Counted)| {
        let digests: [u64; 3] =
            std::array::from_fn(|column| row.keys.get(column).map_or(0, digest));
        ((Reverse((row.total, row.own)), digests), index)
    };
    let mut order: Vec<_> = rows.iter().enumerate().map(rank).collect();
    order.sort_unstable_by(|a, b| {
        let keys = |index: usize| rows[index].keys.iter().map(comparable);
        a.0.cmp(&b.0).then_with(|| keys(a.1).cmp(keys(b.1)))
    });
    let spell = |((Reverse((total, own)), _), index): (_, usize)| {
        let Counted { keys, tree, .. } = &mut rows[index];
        let values = keys.iter().map(|&key| profile.show(key)).collect();
        Row { values, own, total, tree: std::mem::take(tree) }
    };
    order.into_iter().map(spell).collect()
}
