//! A sample's taken branches, without the entries that hardware makes up. Every view but `script`
//! reads them from here.

use std::ops::AddAssign;

use skidless_hardware::ibs::Unit;
use skidless_perfdata::{Attr, Branch, BranchFilter, BranchFlags, SampleType};

use crate::{Frame, Profile, Resolver, Sample};

/// A longer branch cannot be a tight loop, so its repetition as the newest entry is Skylake's bug.
const LONGEST_TIGHT_LOOP: u64 = 4096;
const WRONG_PATH: u8 = 1;
const MISPREDICTED: u64 = 1;
const PREDICTED: u64 = 2;
const RETURN: u64 = 6 << 20;

/// Which branches an event's stacks hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Every taken branch, so the code between two entries ran straight through.
    All,
    /// Only some kinds.
    Filtered,
    /// The calls in progress, which are no history.
    CallStack,
}

impl Coverage {
    /// `None` if the event has no branch stacks.
    pub fn of(attr: &Attr) -> Option<Self> {
        const KINDS: BranchFilter = BranchFilter::ANY_CALL
            .union(BranchFilter::ANY_RETURN)
            .union(BranchFilter::IND_CALL)
            .union(BranchFilter::ABORT_TX)
            .union(BranchFilter::COND)
            .union(BranchFilter::IND_JUMP)
            .union(BranchFilter::CALL);
        let filter = attr.branch_sample_type;
        // Stacks made from an instruction trace name no kind at all.
        let has_all_kinds = filter.contains(BranchFilter::ANY) || !filter.intersects(KINDS);
        attr.sample_type.contains(SampleType::BRANCH_STACK).then(|| {
            if filter.contains(BranchFilter::CALL_STACK) {
                Self::CallStack
            } else if has_all_kinds && !filter.contains(BranchFilter::IN_TX) {
                Self::All
            } else {
                Self::Filtered
            }
        })
    }
}

impl Profile {
    /// The coverage of each event that has samples with branch stacks.
    pub fn branch_coverage(&self) -> impl Iterator<Item = Coverage> {
        let sampled = self.events().iter().filter(|event| event.samples > 0);
        sampled.filter_map(|event| Coverage::of(&event.attr))
    }

    /// Whether any sample may hold a branch.
    pub fn has_branches(&self) -> bool {
        let mut decoders = self.inputs.iter().flat_map(|input| input.ibs.iter().flatten());
        self.branch_coverage().next().is_some() || decoders.any(|it| it.unit == Unit::Op)
    }

    /// Whether there are branch stacks that are not call stacks.
    pub fn has_branch_history(&self) -> bool {
        self.branch_coverage().any(|coverage| coverage != Coverage::CallStack)
    }
}

/// One taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub from: Frame,
    pub to: Frame,
    pub flags: BranchFlags,
    /// No taken branch is missing between this one and the newer one that was delivered before it.
    pub adjoins_newer: bool,
}

/// What cleaning has seen and dropped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cleaning {
    pub recorded: u64,
    pub zeroed: u64,
    pub duplicated: u64,
    pub wrong_path: u64,
}

impl Cleaning {
    pub fn kept(&self) -> u64 {
        self.recorded - self.zeroed - self.duplicated - self.wrong_path
    }
}

impl AddAssign for Cleaning {
    fn add_assign(&mut self, other: Self) {
        self.recorded += other.recorded;
        self.zeroed += other.zeroed;
        self.duplicated += other.duplicated;
        self.wrong_path += other.wrong_path;
    }
}

/// Delivers the entries that are kept, newest first, each with [`Hop::adjoins_newer`].
#[inline]
fn clean(
    entries: impl ExactSizeIterator<Item = Branch>,
    (coverage, by_hardware): (Coverage, bool),
    cleaning: &mut Cleaning,
    mut keep: impl FnMut(Branch, bool),
) {
    cleaning.recorded += entries.len() as u64;
    let mut entries = entries.peekable();
    let Some(newest) = entries.next() else { return };
    // A recursive call repeats rightly in a call stack.
    let is_duplicate = coverage == Coverage::All
        && by_hardware
        && newest.from.abs_diff(newest.to) > LONGEST_TIGHT_LOOP
        && entries.peek().is_some_and(|next| (next.from, next.to) == (newest.from, newest.to));
    cleaning.duplicated += u64::from(is_duplicate);
    let mut adjoins = false;
    (!is_duplicate).then_some(newest).into_iter().chain(entries).for_each(|entry| {
        if entry.from == 0 && entry.to == 0 {
            cleaning.zeroed += 1;
            adjoins = false;
        } else if entry.flags.speculation() == WRONG_PATH {
            // It never retired, so its neighbours still follow each other.
            cleaning.wrong_path += 1;
        } else {
            keep(entry, adjoins);
            adjoins = coverage == Coverage::All;
        }
    });
}

/// An IBS sample of a taken branch is a stack of one entry.
fn sampled_branch(sample: &Sample<'_>) -> Option<Branch> {
    let op = sample.ibs().filter(|op| op.brn_taken() == Some(true))?;
    let prediction = if op.brn_misp()? { MISPREDICTED } else { PREDICTED };
    let kind = if op.brn_return() == Some(true) { RETURN } else { 0 };
    Some(Branch { from: op.rip()?, to: op.br_target()?, flags: BranchFlags(prediction | kind) })
}

#[derive(Default)]
struct Chosen(Option<Hop>);

impl Resolver<'_> {
    /// Replaces `hops` with the sample's cleaned branches, newest first.
    #[inline]
    pub fn branches(&mut self, sample: &Sample<'_>, cleaning: &mut Cleaning, hops: &mut Vec<Hop>) {
        hops.clear();
        each_kept(sample, cleaning, |entry, adjoins| hops.push(self.hop(sample, entry, adjoins)));
    }

    /// Runs `work` with `hop` as the branch that every sample's branch fields are about.
    pub fn with_branch<T>(&mut self, hop: Hop, work: impl FnOnce(&mut Self) -> T) -> T {
        self.cache::<Chosen>().0 = Some(hop);
        let result = work(self);
        self.cache::<Chosen>().0 = None;
        result
    }

    /// The branch that stands for the sample, where there is room for only one: its newest.
    pub(crate) fn branch(&mut self, sample: &Sample<'_>) -> Option<Hop> {
        if let Some(chosen) = self.cache::<Chosen>().0 {
            return Some(chosen);
        }
        let mut newest = None;
        each_kept(sample, &mut Cleaning::default(), |entry, _| newest = newest.or(Some(entry)));
        Some(self.hop(sample, newest?, false))
    }

    /// Resolves one of [`each_kept`]'s entries.
    #[inline]
    pub fn hop(&mut self, sample: &Sample<'_>, entry: Branch, adjoins_newer: bool) -> Hop {
        let [from, to] = self.locate_ends(sample, [entry.from, entry.to]);
        Hop { from, to, flags: entry.flags, adjoins_newer }
    }
}

/// The sample's cleaned branches as they were recorded, each with [`Hop::adjoins_newer`].
#[inline]
pub fn each_kept(sample: &Sample<'_>, cleaning: &mut Cleaning, keep: impl FnMut(Branch, bool)) {
    let by_hardware = !sample.capabilities().comes_in_bursts();
    match sample.branches().zip(Coverage::of(sample.attr())) {
        // The software PMU keeps the types in the raw payload, a byte for each entry.
        Some((stack, coverage)) if !by_hardware => {
            let mut kinds = sample.raw().unwrap_or_default().iter().copied();
            let typed =
                |it: Branch| Branch { flags: it.flags.with_kind(kinds.next().unwrap_or(0)), ..it };
            clean(stack.iter().map(typed), (coverage, false), cleaning, keep)
        }
        Some((stack, coverage)) => clean(stack.iter(), (coverage, by_hardware), cleaning, keep),
        None => {
            clean(sampled_branch(sample).into_iter(), (Coverage::Filtered, true), cleaning, keep)
        }
    }
}
