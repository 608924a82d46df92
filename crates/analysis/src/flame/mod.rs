//! Distinct stacks and their weights, for flame graphs.

mod frames;
mod graph;
mod pruning;
mod scan;
mod timeline;

pub use frames::{Frame, FrameKind};
pub use graph::{Graph, Node};
pub use timeline::{Activity, Level, Thread, Timeline};

use std::sync::Arc;

use skidless_engine::{Error, Field, Profile, Selection, Tally, Value, Weight};

use crate::groups::Groups;
use crate::table::{Section, sections};
use frames::Frames;

/// One event's stacks. Those that read the same are one.
pub struct Stacks {
    pub section: Section,
    frames: Arc<[Frame]>,
    /// Places in `frames`, from the root.
    paths: Groups<u32, Weight>,
}

/// The stacks of each event that has samples, in the order of [`sections`]. Each of `roots`, which
/// are fields of a whole sample such as `comm`, adds a frame outside every stack.
pub fn stacks(
    profile: &Profile,
    selection: &Selection,
    roots: &[Field],
) -> Result<(Vec<Stacks>, Tally), Error> {
    let (mut scanned, tally) = scan::scan(profile, selection, roots, &|_| 0)?;
    let mut root = |&key| match profile.show(key) {
        Value::Absent => scanned.frames.number(Frame::new("[none]", FrameKind::Group)),
        value => scanned.frames.number(Frame::new(value.to_string(), FrameKind::Group)),
    };
    let roots: Vec<Vec<u32>> =
        scanned.contexts.iter().map(|(keys, ())| keys.iter().map(&mut root).collect()).collect();
    let frames = scanned.frames.finish();
    let of_section = |section: Section| {
        let (mut paths, mut path) = (Groups::default(), Vec::new());
        for cell in section.events.iter().flat_map(|event| &scanned.cells[event.0 as usize]) {
            path.clone_from(&roots[cell.context as usize]);
            path.extend(scanned.paths.keys(cell.path));
            *paths.entry(&path) += cell.weight;
        }
        Stacks { section, frames: Arc::clone(&frames), paths }
    };
    Ok((sections(profile, &tally).into_iter().map(of_section).collect(), tally))
}

impl Stacks {
    pub fn total(&self) -> Weight {
        self.paths.iter().map(|(_, &weight)| weight).sum()
    }

    /// In alphabetical order, each from its root.
    pub fn sorted(&self) -> impl Iterator<Item = (impl Iterator<Item = &Frame>, Weight)> {
        let mut paths = Vec::from_iter(self.paths.iter());
        let ranks = frames::ranks(&self.frames);
        paths.sort_unstable_by(|a, b| frames::compare(a.0, b.0, &ranks));
        let spell = |&frame: &u32| &self.frames[frame as usize];
        paths.into_iter().map(move |(path, &weight)| (path.iter().map(spell), weight))
    }

    /// The same samples under other names. Stacks that then read the same become one.
    pub fn renamed(&self, mut rename: impl FnMut(&Frame) -> String) -> Self {
        let (mut frames, mut paths) = (Frames::default(), Groups::default());
        let renamed = self.frames.iter().map(|it| Frame { name: rename(it), ..it.clone() });
        let numbers = Vec::from_iter(renamed.map(|frame| frames.number(frame)));
        for (path, &weight) in self.paths.iter() {
            *paths.entry(&Vec::from_iter(path.iter().map(|&it| numbers[it as usize]))) += weight;
        }
        Self { section: self.section.clone(), frames: frames.finish(), paths }
    }
}
