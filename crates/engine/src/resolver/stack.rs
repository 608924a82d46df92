//! A sample's call stack, from whatever it recorded.

use skidless_binary::unwind::Cut;
use skidless_perfdata::{
    AttrFlags, BranchFilter, Callchain, ChainEntry, CpuMode, SampleType, Words,
};

use super::{Frame, Resolver, Usage, compacted};
use crate::registers::Entry;
use crate::{BinaryId, Moment, Profile, Sample};

/// Where the user part of a stack comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Method {
    /// There is none, or nothing can be said of it.
    #[default]
    Unjudged,
    /// If it is `mended`, the second frame comes from a stack dump or the link register.
    FramePointers { mended: bool },
    /// Now, or when the recording was compacted.
    Unwound,
}

/// How far a stack can be believed.
#[derive(Clone, Copy, Default)]
pub(super) struct Verdict {
    pub cut: Option<Cut>,
    /// The binary in which the walk went wrong.
    pub culprit: Option<BinaryId>,
}

#[derive(Default)]
pub(super) struct Stack {
    /// Of the sample that it belongs to.
    at: Option<Moment>,
    pub frames: Vec<Frame>,
    /// The place of the first frame in user mode.
    pub user_start: usize,
    /// The places in `frames` before which a caller was left out, once the stack has been judged.
    pub gaps: Vec<usize>,
    pub method: Method,
    pub verdict: Verdict,
    is_judged: bool,
    is_doubted: bool,
}

impl Profile {
    pub fn has_stacks(&self) -> bool {
        self.attrs().any(|attr| attr.sample_type.contains(SampleType::CALLCHAIN))
    }

    /// Whether inlined calls have frames of their own in reports.
    pub fn shows_inlines(&self) -> bool {
        self.options.inlines.unwrap_or_else(|| self.has_unwound_stacks())
    }

    /// Whether any stacks were recorded as dumps, which may have been compacted since.
    pub fn has_unwound_stacks(&self) -> bool {
        self.attrs().any(|it| {
            let is_stored =
                compacted::is_compacted(it) && !compacted::is_unwound_while_recording(it);
            is_stored || compacted::needs_unwinding(it)
        })
    }
}

impl Resolver<'_> {
    /// The stack, innermost first and without inlined calls; empty if the sample has none. With a
    /// precise event, its first frame is the interrupt's and may not be [`Self::frame`].
    pub fn stack(&mut self, sample: &Sample<'_>) -> &[Frame] {
        if self.stack.at != Some(sample.at) {
            let Stack { mut frames, mut gaps, .. } = std::mem::take(&mut self.stack);
            frames.clear();
            gaps.clear();
            let mut stack = Stack { at: Some(sample.at), frames, gaps, ..Stack::default() };
            self.add_frames(sample, &mut stack);
            self.stack = stack;
        }
        let frames = &self.stack.frames;
        &frames[..frames.len().min(self.profile.options.max_stack)]
    }

    /// Copies [`Self::stack`], so that the caller can go on resolving.
    pub fn copy_stack(&mut self, sample: &Sample<'_>, frames: &mut Vec<Frame>) {
        self.stack(sample).clone_into(frames);
    }

    /// The place in [`Self::stack`] from which the frames were recorded as a stack dump.
    pub fn first_unwound(&mut self, sample: &Sample<'_>) -> Option<usize> {
        self.stack(sample);
        let was_dump = !compacted::is_unwound_while_recording(sample.attr());
        (self.stack.method == Method::Unwound && was_dump).then_some(self.stack.user_start)
    }

    /// Why the stack does not reach the root of its thread. Asking counts it for the findings.
    pub fn cut(&mut self, sample: &Sample<'_>) -> Option<Cut> {
        let shown = self.stack(sample).len();
        if !std::mem::replace(&mut self.stack.is_judged, true) {
            if let Method::FramePointers { mended } = self.stack.method {
                self.stack.verdict = self.judge_frame_pointers(sample, mended);
            }
            // `--max-stack` has taken off more than the cut did.
            if shown < self.stack.frames.len() {
                self.stack.verdict.cut = None;
                self.tally.stacks.shortened += 1;
            }
            let Verdict { cut, culprit } = self.stack.verdict;
            let tally = &mut self.tally.stacks;
            tally.judged += 1;
            match cut {
                Some(cut) => *self.cuts.entry((cut, culprit)).or_default() += 1,
                None => tally.with_gaps += u64::from(!self.stack.gaps.is_empty()),
            }
        }
        self.stack.verdict.cut
    }

    fn add_frames(&mut self, sample: &Sample<'_>, stack: &mut Stack) {
        let Some(chain) = sample.callchain() else {
            return self.add_only_caller(sample, stack);
        };
        self.add_recorded(sample, chain, stack);
        let is_from_elsewhere = sample.attr().flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER);
        if compacted::is_compacted(sample.attr()) {
            let Some(cut) = compacted::cut_of(chain) else { return };
            (stack.method, stack.verdict.cut) = (Method::Unwound, cut);
            stack.verdict.culprit = self.last_binary(&stack.frames[stack.user_start..]);
        } else if is_from_elsewhere && stack.user_start < stack.frames.len() {
            // simpleperf unwinds as it records, and keeps the attr that asked for a dump.
            stack.method = Method::Unjudged;
        } else if compacted::needs_unwinding(sample.attr()) {
            self.add_unwound(sample, stack);
        }
    }

    pub(super) fn last_binary(&self, frames: &[Frame]) -> Option<BinaryId> {
        Some(self.site(frames.last()?.site?).binary)
    }

    fn add_recorded(&mut self, sample: &Sample<'_>, chain: Callchain<'_>, stack: &mut Stack) {
        let in_branch_records = sample.attr().branch_sample_type.contains(BranchFilter::CALL_STACK);
        let calls = sample.branches().filter(|calls| in_branch_records && calls.iter().len() > 0);
        let user = self.view(sample, CpuMode::User);
        let (mut view, mut usage, mut user_start) = (user, Usage::Interrupted, None);
        let frames = &mut stack.frames;
        for entry in chain.entries() {
            match (entry, calls) {
                (ChainEntry::Address(address), _) => {
                    let is_own = frames.is_empty() && sample.ip() == Some(address);
                    let own =
                        is_own.then(|| self.frame(sample)).flatten().filter(|it| it.site.is_some());
                    frames.push(own.unwrap_or_else(|| self.resolve(sample, view, address, usage)));
                    usage = Usage::Return;
                }
                (ChainEntry::Context(CpuMode::User), Some(calls)) => {
                    stack.user_start = frames.len();
                    let innermost = calls.iter().next().map(|call| call.to);
                    let addresses = innermost.into_iter().chain(calls.iter().map(|call| call.from));
                    frames.extend(
                        addresses.map(|at| self.resolve(sample, user, at, Usage::Interrupted)),
                    );
                    return;
                }
                (ChainEntry::Context(mode), _) => {
                    (view, usage) = (self.view(sample, mode), Usage::Interrupted);
                    user_start = user_start.or((mode == CpuMode::User).then_some(frames.len()));
                }
                (ChainEntry::Deferred(cookie), _) => {
                    stack.user_start = frames.len();
                    stack.method = Method::FramePointers { mended: false };
                    return self.add_deferred(sample, cookie, frames);
                }
            }
        }
        stack.user_start = user_start.unwrap_or(frames.len());
        if stack.user_start < frames.len() {
            stack.method = Method::FramePointers { mended: self.mend(sample, stack) };
        }
    }

    fn add_deferred(&mut self, sample: &Sample<'_>, cookie: u64, frames: &mut Vec<Frame>) {
        let tid = sample.task().map_or(-1, |(_, tid)| tid);
        let Some(words) = sample.input.deferred_chain(tid, cookie) else {
            self.tally.missing_deferred_chains += 1;
            return;
        };
        let (user, mut usage) = (self.view(sample, CpuMode::User), Usage::Interrupted);
        for entry in Callchain(Words::new(&words)).entries() {
            if let ChainEntry::Address(address) = entry {
                frames.push(self.resolve(sample, user, address, usage));
                usage = Usage::Return;
            }
        }
    }

    /// The sampled instruction and then its callers, as reports count them.
    pub fn call_path(&mut self, sample: &Sample<'_>, frames: &mut Vec<Frame>) {
        frames.clear();
        frames.extend(self.frame(sample));
        let first_caller = self.first_caller(sample).min(frames.len());
        frames.extend(self.stack(sample).get(first_caller..).unwrap_or_default());
    }

    /// The places in [`Self::call_path`] before which a walk along frame pointers skipped a caller.
    pub fn gaps(&mut self, sample: &Sample<'_>, places: &mut Vec<usize>) {
        self.cut(sample);
        places.clear();
        if !self.stack.gaps.is_empty() {
            let own = usize::from(self.frame(sample).is_some());
            let first_caller = self.first_caller(sample).min(own);
            places.extend(self.stack.gaps.iter().map(|place| place + own - first_caller));
        }
    }

    /// Whether the stack goes on above the sampled function, but without its caller.
    pub(crate) fn skips_caller(&mut self, sample: &Sample<'_>) -> bool {
        self.cut(sample);
        let place = self.first_caller(sample);
        self.stack.gaps.first() == Some(&place)
            && self.stack(sample).get(place).is_some_and(|frame| frame.site.is_some())
    }

    /// The frame that called the sampled function. If it may be an outer one, a finding says so.
    pub fn caller(&mut self, sample: &Sample<'_>) -> Option<Frame> {
        if sample.is_precise() && sample.callchain().is_none() {
            // PEBS on calls has no stack, but may have the return address.
            return Entry::of(sample, self)?.caller_in_late_dump(sample, self);
        }
        let is_skipped = self.skips_caller(sample);
        self.find_caller(sample, |frame, _| Some(frame)).filter(|_| !is_skipped)
    }

    /// The first answer that a caller gives, from the innermost out.
    pub(super) fn find_caller<T>(
        &mut self,
        sample: &Sample<'_>,
        mut ask: impl FnMut(Frame, &mut Self) -> Option<T>,
    ) -> Option<T> {
        let mut places = self.first_caller(sample)..self.stack(sample).len();
        self.cut(sample);
        let (place, answer) =
            places.find_map(|place| Some((place, ask(self.stack.frames[place], self)?)))?;
        let has_skidded = place == 0 && sample.is_precise();
        let is_doubtful = has_skidded || self.stack.gaps.first().is_some_and(|&it| it <= place);
        if is_doubtful && !std::mem::replace(&mut self.stack.is_doubted, true) {
            self.tally.stacks.late_callers += u64::from(has_skidded);
            self.tally.stacks.doubtful_callers += u64::from(!has_skidded);
        }
        Some(answer)
    }

    /// A stack starts where the interrupt came. That is in the sampled function, unless a precise
    /// sample's function had returned by then, or the stack leaves out the kernel's part.
    fn first_caller(&mut self, sample: &Sample<'_>) -> usize {
        let (Some(own), Some(&first)) = (self.frame(sample), self.stack(sample).first()) else {
            return 0;
        };
        let mut function =
            |frame: Frame| frame.site.map(|id| (self.site(id).binary, self.function(id)));
        usize::from(own.address == first.address || function(own) == function(first))
    }
}
