//! Unwound stacks, stored as plain call chains that perf reads.
//!
//! The event keeps the size of the dump that it no longer has, with its low bits as a mark. In a
//! chain, a user marker comes before each address that is not a return address. User markers after the last
//! address, which mean nothing to other readers, say by their number why the stack is cut.

use skidless_binary::unwind::{self, Cut};
use skidless_perfdata::{Attr, AttrFlags, Callchain, SampleType};

use super::Resolver;
use super::stack::Method;
use crate::{BinaryId, Sample};

/// The number of markers for each is part of the file format.
const CUTS: [(usize, Cut); 12] = [
    (1, Cut::DumpTooShort),
    (2, Cut::DumpFailed),
    (3, Cut::EarlyRegisters),
    (4, Cut::NoUnwindInfo),
    (5, Cut::MissingBinary),
    (6, Cut::NotMapped),
    (7, Cut::OtherStack),
    (8, Cut::BadRule),
    (9, Cut::MissingRegister),
    (10, Cut::UnsupportedMachine),
    (11, Cut::TooDeep),
    (13, Cut::WaitEnded),
];
/// This many markers say that the recorder did not unwind, and kept the kernel's walk along frame
/// pointers.
const NOT_UNWOUND: usize = 12;
/// The marks in the size of the dump: of any stored chain, and of one that the recorder made.
const UNWOUND: u32 = 1;
const WHILE_RECORDING: u32 = 2;
/// Leaves room in a record of 64 KiB for the sample's other fields.
const LONGEST_CHAIN: usize = 7000;

/// Whether the kernel left the user part of each stack to be worked out from a dump.
pub fn needs_unwinding(attr: &Attr) -> bool {
    let parts = SampleType::CALLCHAIN | SampleType::STACK_USER | SampleType::REGS_USER;
    attr.sample_type.contains(parts) && attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER)
}

pub(super) fn is_compacted(attr: &Attr) -> bool {
    attr.sample_stack_user & UNWOUND != 0
        && !attr.sample_type.contains(SampleType::STACK_USER)
        && attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER)
}

/// Such a recording stands for one with `-g`, so it is shown as perf shows those.
pub(super) fn is_unwound_while_recording(attr: &Attr) -> bool {
    is_compacted(attr) && attr.sample_stack_user & WHILE_RECORDING != 0
}

/// For an event whose samples will hold [`Resolver::live_chain`], and these user registers.
pub(crate) fn live_attr(attr: &mut Attr, registers: u64) {
    compact_attr(attr);
    attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
    attr.sample_stack_user |= WHILE_RECORDING;
    attr.sample_regs_user = registers;
    attr.sample_type.set(SampleType::REGS_USER, registers != 0);
}

/// For an event whose samples will hold [`Resolver::compact_chain`].
pub fn compact_attr(attr: &mut Attr) {
    attr.sample_type -= SampleType::STACK_USER | SampleType::REGS_USER;
    attr.sample_stack_user |= UNWOUND;
    attr.sample_regs_user = 0;
}

/// Why the stack is cut, if it is. The outer `None` is for a stack that was not unwound.
pub(crate) fn cut_of(Callchain(words): Callchain<'_>) -> Option<Option<Cut>> {
    let is_marker = |&place: &usize| words.get(place) == Some(Callchain::USER);
    match (0..words.len()).rev().take_while(is_marker).count() {
        0 => Some(None),
        NOT_UNWOUND => None,
        markers => {
            Some(Some(CUTS.iter().find(|it| it.0 == markers).map_or(Cut::BadRule, |it| it.1)))
        }
    }
}

/// Replaces `chain` with the kernel's frames and then the user's `frames`.
fn encode(
    sample: &Sample<'_>,
    frames: impl Iterator<Item = unwind::Frame>,
    cut: Option<Cut>,
    chain: &mut Vec<u64>,
) {
    chain.clear();
    let recorded = sample.callchain().unwrap_or_default().0;
    chain.extend(recorded.iter().take_while(|&word| word != Callchain::USER));
    append_user_chain(frames, cut, chain);
}

/// Appends the user's `frames`, innermost first, as an event with unwound stacks stores them.
pub fn append_user_chain(
    frames: impl Iterator<Item = unwind::Frame>,
    mut cut: Option<Cut>,
    chain: &mut Vec<u64>,
) {
    for frame in frames {
        if chain.len() >= LONGEST_CHAIN {
            cut = Some(Cut::TooDeep);
            break;
        }
        chain.extend((!frame.is_return).then_some(Callchain::USER));
        chain.push(frame.address);
    }
    let markers = CUTS.iter().find(|it| Some(it.1) == cut).map_or(0, |it| it.0);
    chain.resize(chain.len() + markers, Callchain::USER);
}

/// Replaces `chain` with the kernel's whole chain, for a recorder that has no time to unwind.
pub(crate) fn fallback_chain(sample: &Sample<'_>, chain: &mut Vec<u64>) {
    chain.clear();
    chain.extend(sample.callchain().unwrap_or_default().0.iter());
    while chain.pop_if(|last| *last == Callchain::USER).is_some() {}
    chain.resize(chain.len() + NOT_UNWOUND, Callchain::USER);
}

/// The same for a sample that has no user registers. It may have no user part either.
pub(crate) fn chain_without_dump(sample: &Sample<'_>, chain: &mut Vec<u64>) {
    match sample.callchain().unwrap_or_default().0.iter().any(|word| word == Callchain::USER) {
        true => fallback_chain(sample, chain),
        false => encode(sample, std::iter::empty(), None, chain),
    }
}

impl Resolver<'_> {
    /// Replaces `chain` with the sample's own chain and then its unwound frames.
    pub fn compact_chain(&mut self, sample: &Sample<'_>, chain: &mut Vec<u64>) {
        let cut = self.cut(sample);
        if self.stack.method != Method::Unwound {
            chain.clear();
            return chain.extend(sample.callchain().unwrap_or_default().0.iter());
        }
        let frames = self.stack.frames[self.stack.user_start..].iter().map(|frame| {
            let is_return = frame.site.is_some_and(|site| self.site(site).is_return);
            unwind::Frame { address: frame.address, is_return }
        });
        encode(sample, frames, cut, chain);
    }

    /// The same for a sample with both a dump and the kernel's walk. It numbers no sites, which a
    /// recorder has no use for. Gives the reason for a cut, and the binary of the last frame.
    pub(crate) fn live_chain(
        &mut self,
        sample: &Sample<'_>,
        chain: &mut Vec<u64>,
    ) -> Option<(Cut, Option<BinaryId>)> {
        let cut = self.unwind(sample);
        let frames = self.unwound_frames();
        encode(sample, frames.iter().copied(), cut, chain);
        let last = frames.last().filter(|_| cut.is_some()).copied();
        Some((cut?, last.and_then(|it| Some(self.mapping(sample, it.instruction())?.binary))))
    }
}
