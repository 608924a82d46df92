//! A sample's call stack, from whatever it recorded.

use skidless_perfdata::{BranchFilter, Callchain, ChainEntry, CpuMode, Words};

use super::{Frame, Resolver, Usage};
use crate::Sample;

impl Resolver<'_> {
    /// The recorded stack, innermost first; empty if the sample has none. With a precise event,
    /// its first frame is the interrupt's and may not be [`Self::frame`].
    pub fn stack(&mut self, sample: &Sample<'_>) -> &[Frame] {
        if self.stack.0 != sample.at {
            let mut frames = std::mem::take(&mut self.stack.1);
            frames.clear();
            if let Some(chain) = sample.callchain() {
                self.add_recorded(sample, chain, &mut frames);
            }
            frames.truncate(self.profile.options.max_stack);
            self.stack = (sample.at, frames);
        }
        &self.stack.1
    }

    /// Copies [`Self::stack`], so that the caller can go on resolving.
    pub fn copy_stack(&mut self, sample: &Sample<'_>, frames: &mut Vec<Frame>) {
        self.stack(sample).clone_into(frames);
    }

    fn add_recorded(&mut self, sample: &Sample<'_>, chain: Callchain<'_>, frames: &mut Vec<Frame>) {
        let in_branch_records = sample.attr().branch_sample_type.contains(BranchFilter::CALL_STACK);
        let calls = sample.branches().filter(|calls| in_branch_records && calls.iter().len() > 0);
        let user = self.view(sample, CpuMode::User);
        let (input, mut view, mut usage) = (sample.input.number, user, Usage::Interrupted);
        for entry in chain.entries() {
            match (entry, calls) {
                (ChainEntry::Address(address), _) => {
                    frames.push(self.resolve(input, view, address, usage));
                    usage = Usage::Return;
                }
                (ChainEntry::Context(CpuMode::User), Some(calls)) => {
                    let innermost = calls.iter().next().map(|call| call.to);
                    let addresses = innermost.into_iter().chain(calls.iter().map(|call| call.from));
                    frames.extend(
                        addresses.map(|at| self.resolve(input, user, at, Usage::Interrupted)),
                    );
                    return;
                }
                (ChainEntry::Context(mode), _) => {
                    (view, usage) = (self.view(sample, mode), Usage::Interrupted);
                }
                (ChainEntry::Deferred(cookie), _) => {
                    return self.add_deferred(sample, cookie, frames);
                }
            }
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
                frames.push(self.resolve(sample.input.number, user, address, usage));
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

    /// The frame that called the sampled function.
    pub fn caller(&mut self, sample: &Sample<'_>) -> Option<Frame> {
        let first_caller = self.first_caller(sample);
        self.stack(sample).get(first_caller).copied()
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
