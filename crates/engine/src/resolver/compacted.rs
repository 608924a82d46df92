//! Unwound stacks, stored as plain call chains that perf reads.
//!
//! The event keeps the size of the dump that it no longer has, made odd as a mark. In a chain, a
//! user marker comes before each address that is not a return address. User markers after the last
//! address, which mean nothing to other readers, say by their number why the stack is cut.

use skidless_binary::unwind::Cut;
use skidless_perfdata::{Attr, AttrFlags, Callchain, SampleType};

use super::Resolver;
use super::stack::Method;
use crate::Sample;

/// Part of the file format: add only at the end.
const CUTS: [Cut; 11] = [
    Cut::DumpTooShort,
    Cut::DumpFailed,
    Cut::EarlyRegisters,
    Cut::NoUnwindInfo,
    Cut::MissingBinary,
    Cut::NotMapped,
    Cut::OtherStack,
    Cut::BadRule,
    Cut::MissingRegister,
    Cut::UnsupportedMachine,
    Cut::TooDeep,
];
/// Leaves room in a record of 64 KiB for the sample's other fields.
const LONGEST_CHAIN: usize = 7000;

/// Whether the kernel left the user part of each stack to be worked out from a dump.
pub fn needs_unwinding(attr: &Attr) -> bool {
    let parts = SampleType::CALLCHAIN | SampleType::STACK_USER | SampleType::REGS_USER;
    attr.sample_type.contains(parts) && attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER)
}

pub(super) fn is_compacted(attr: &Attr) -> bool {
    attr.sample_stack_user % 2 == 1
        && !attr.sample_type.contains(SampleType::STACK_USER)
        && attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER)
}

/// For an event whose samples will hold [`Resolver::compact_chain`].
pub fn compact_attr(attr: &mut Attr) {
    attr.sample_type -= SampleType::STACK_USER | SampleType::REGS_USER;
    attr.sample_stack_user |= 1;
    attr.sample_regs_user = 0;
}

pub(super) fn cut_of(Callchain(words): Callchain<'_>) -> Option<Cut> {
    let is_marker = |&place: &usize| words.get(place) == Some(Callchain::USER);
    let markers = (0..words.len()).rev().take_while(is_marker).count();
    Some(*CUTS.get(markers.checked_sub(1)?).unwrap_or(&Cut::BadRule))
}

impl Resolver<'_> {
    /// Replaces `chain` with the sample's own chain and then its unwound frames.
    pub fn compact_chain(&mut self, sample: &Sample<'_>, chain: &mut Vec<u64>) {
        let mut cut = self.cut(sample);
        chain.clear();
        let recorded = sample.callchain().unwrap_or_default().0;
        if self.stack.method != Method::Unwound {
            return chain.extend(recorded.iter());
        }
        chain.extend(recorded.iter().take_while(|&word| word != Callchain::USER));
        for frame in &self.stack.frames[self.stack.user_start..] {
            if chain.len() >= LONGEST_CHAIN {
                cut = Some(Cut::TooDeep);
                break;
            }
            let is_return = frame.site.is_some_and(|site| self.site(site).is_return);
            chain.extend((!is_return).then_some(Callchain::USER));
            chain.push(frame.address);
        }
        let markers = CUTS.iter().position(|&known| Some(known) == cut).map_or(0, |at| at + 1);
        chain.resize(chain.len() + markers, Callchain::USER);
    }
}
