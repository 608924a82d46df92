//! A type's members, as a table of offsets.

use crate::dwarf::{Form, TypeId, Types};

/// Bounds the walk through base classes, which in a damaged file can loop.
const MOST_BASES: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// In bytes.
    pub size: u64,
    /// By offset. Those of base classes and of anonymous members count as the type's own.
    pub members: Vec<LaidOut>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaidOut {
    pub name: String,
    pub type_name: String,
    pub offset: u64,
    pub size: u64,
}

pub(super) fn of(type_: TypeId, types: Types<'_, '_>) -> Layout {
    let (mut left, mut all) = (vec![(type_, 0u64)], Vec::new());
    for _ in 0..MOST_BASES {
        let Some((type_, start)) = left.pop() else { break };
        let (Form::Record { members, .. } | Form::Union(members)) = &types.shape(type_).form else {
            continue;
        };
        for member in members {
            let offset = start.saturating_add(member.offset);
            match member.name.clone() {
                None => left.push((member.type_, offset)),
                Some(name) => {
                    let (type_name, size) = (types.name(member.type_).into(), member.size(types));
                    all.push(LaidOut { name, type_name, offset, size });
                }
            }
        }
    }
    all.sort_by_key(|it| it.offset);
    Layout { size: types.shape(type_).size, members: all }
}
