//! Frames by name.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

/// A name that has several kinds takes the first of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FrameKind {
    User,
    Kernel,
    Inlined,
    /// Code without a symbol, which is named after its binary: `[libz.so.1]`.
    Unnamed,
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
    pub(super) fn new(name: impl Into<String>, kind: FrameKind) -> Self {
        Self { name: name.into(), kind, binaries: BTreeSet::new() }
    }
}

#[derive(Default)]
pub(super) struct Frames {
    list: Vec<Frame>,
    numbers: HashMap<String, u32>,
}

impl Frames {
    pub fn number(&mut self, frame: Frame) -> u32 {
        if let Some(&number) = self.numbers.get(&frame.name) {
            let known = &mut self.list[number as usize];
            known.kind = known.kind.min(frame.kind);
            known.binaries.extend(frame.binaries);
            return number;
        }
        let number = self.list.len() as u32;
        self.numbers.insert(frame.name.clone(), number);
        self.list.push(frame);
        number
    }

    pub fn finish(self) -> Arc<[Frame]> {
        self.list.into()
    }
}

/// Each frame's place in alphabetical order. Unlike its number, that does not depend on which
/// worker saw it first.
pub(super) fn ranks(frames: &[Frame]) -> Vec<u32> {
    let mut order = Vec::from_iter(0..frames.len());
    order.sort_unstable_by_key(|&number| &frames[number].name);
    let mut ranks = vec![0; frames.len()];
    order.into_iter().zip(0..).for_each(|(number, rank)| ranks[number] = rank);
    ranks
}

/// How many frames two paths begin with alike.
pub(super) fn shared(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

pub(super) fn compare(a: &[u32], b: &[u32], ranks: &[u32]) -> Ordering {
    let fork = shared(a, b);
    let rank = |path: &[u32]| path.get(fork).map(|&frame| ranks[frame as usize]);
    rank(a).cmp(&rank(b))
}
