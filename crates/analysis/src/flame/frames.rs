//! The frames of a flame graph, by name.

use std::collections::BTreeSet;

use skidless_engine::{Apart, Key, Profile, UNKNOWN, Value};

use crate::aggregate::tree::alphabetical;
use crate::aggregate::{FrameKeys, FrameRole};

/// A name that has several kinds takes the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameKind {
    User,
    Kernel,
    /// Code without a symbol, which is named after its binary.
    Unnamed,
    Inlined,
    /// Stands for frames that are missing, such as the callers of a cut stack.
    Gap,
    /// Not code, but a value such as a thread's name.
    Group,
}

#[derive(Clone, Debug)]
pub struct Frame {
    /// Unescaped.
    pub name: String,
    pub kind: FrameKind,
    /// The names of all binaries that have a function of this name.
    pub binaries: BTreeSet<String>,
}

impl Frame {
    pub fn new(name: impl Into<String>, kind: FrameKind) -> Self {
        Self { name: name.into(), kind, binaries: BTreeSet::new() }
    }

    pub(crate) fn of(keys: FrameKeys<'_>, profile: &Profile) -> Self {
        let name = match profile.label(keys.function, Apart::Everywhere) {
            Value::Text(name) => name.into_owned(),
            _ => return Self::new(UNKNOWN, FrameKind::Unnamed),
        };
        let kind = match (keys.role, keys.binary, keys.function) {
            (FrameRole::Cut | FrameRole::Gap, ..) => return Self::new(name, FrameKind::Gap),
            (FrameRole::Inlined, ..) => FrameKind::Inlined,
            (_, Key::Binary(Some(id)), _) if profile.binaries.info(id).is_in_kernel() => {
                FrameKind::Kernel
            }
            (.., Key::Symbol(..)) => FrameKind::User,
            _ => FrameKind::Unnamed,
        };
        let binaries = [profile.show(keys.binary).to_string()].into();
        Self { name, kind, binaries }
    }
}

/// One frame for each name, in alphabetical order, and the place among them of each of `frames`.
pub(super) fn by_name(frames: &[Frame]) -> (Vec<Frame>, Vec<u32>) {
    let (mut distinct, places) = alphabetical(frames, |frame| &frame.name);
    for (frame, &place) in frames.iter().zip(&places) {
        let merged = &mut distinct[place as usize];
        merged.kind = merged.kind.min(frame.kind);
        merged
            .binaries
            .extend(frame.binaries.difference(&merged.binaries).cloned().collect::<Vec<_>>());
    }
    (distinct, places)
}

/// A path from the function that the sample counts for in a table, which is no inlined call.
pub(super) fn from_sampled(path: &[u32], is_inlined: impl Fn(u32) -> bool) -> &[u32] {
    &path[path.iter().position(|&frame| !is_inlined(frame)).unwrap_or(0)..]
}
