//! The live driver. It follows threads and mappings as a recording goes on, and so can filter and
//! unwind samples before they are written.

mod filter;
mod heap;

pub use filter::FilterRequest;

use skidless_binary::unwind::{Cut, Frame};
use skidless_perfdata::{
    Event, Events, Features, Note, Part, Record, RecordType, Records, SampleType, encode_record,
};

use crate::filter::Evaluator;
use crate::resolver::{Unwinding, chain_without_dump, fallback_chain, live_attr};
use crate::{Binaries, Options, Profile, Resolver, Sample, StackTally};
use filter::Dropped;

/// What is to be done to the samples of a recording.
#[derive(Clone, Debug)]
pub struct Request {
    pub filter: Option<FilterRequest>,
    /// By event. For one whose dumps become call chains, the mask of the user registers to keep.
    pub unwound: Vec<Option<u64>>,
    /// By event. For one whose user registers only served to find its data, the mask of those to keep.
    pub registers: Vec<Option<u64>>,
    /// Whether each thread has counters of its own.
    pub follows_threads: bool,
}

impl Request {
    /// Turns the kernel's events into the file's, and gives the notes that the file begins with.
    pub fn prepare(
        &self,
        events: &mut [Event],
        features: &Features,
    ) -> Result<Vec<Note>, &'static str> {
        let notes = self.filter.as_ref().map_or(Ok(Vec::new()), |it| it.prepare(events, features));
        for (event, registers) in events.iter_mut().zip(&self.unwound) {
            registers.inspect(|&registers| live_attr(&mut event.attr, registers));
        }
        for (event, &mask) in events.iter_mut().zip(&self.registers) {
            if let Some(mask) = mask {
                event.attr.sample_regs_user = mask;
                event.attr.sample_type.set(SampleType::REGS_USER, mask != 0);
            }
        }
        notes
    }
}

/// Serves one stream of samples.
pub struct Driver {
    request: Request,
    pub profile: Profile,
    /// Of the stacks that were unwound.
    pub stacks: StackTally,
    /// Stacks that were not, because the driver was behind.
    pub not_unwound: u64,
    dropped: Dropped,
    unwinding: Option<Box<Unwinding>>,
    spare: Vec<u8>,
    pointers: heap::Pointers,
}

impl Driver {
    /// `events` are as the kernel has them.
    pub fn new(request: Request, events: &Events, features: &Features) -> Self {
        let mut options = Options { jobs: std::num::NonZeroUsize::MIN, ..Options::default() };
        // A download would hold up the recording.
        options.search_paths.debuginfod_urls.clear();
        let binaries = Binaries::new(&options);
        let profile = Profile::live(events, features, request.follows_threads, binaries, options);
        let (dropped, stacks) = (Dropped::new(events.list().len()), StackTally::default());
        Self {
            request,
            profile,
            stacks,
            not_unwound: 0,
            dropped,
            unwinding: None,
            spare: Vec::new(),
            pointers: heap::Pointers::default(),
        }
    }

    /// Takes in records of threads and mappings. They must come before the samples that need them.
    pub fn follow(&mut self, records: &[u8]) {
        if self.request.unwound.iter().any(Option::is_some) {
            // Only samples can fail to be told apart, and these records are none.
            let _ = self.profile.append(records);
        }
    }

    /// Forgets every thread, mapping and binary that `history` does not have, and the tally of stacks.
    pub fn restart(&mut self, history: &[u8]) {
        let (metadata, options) = (&self.profile.inputs[0].metadata, self.profile.options.clone());
        let (follows_threads, binaries) = (self.request.follows_threads, Binaries::new(&options));
        let fresh =
            Profile::live(&metadata.events, &metadata.features, follows_threads, binaries, options);
        let earlier = std::mem::replace(&mut self.profile, fresh).binaries;
        self.follow(history);
        self.profile.binaries.take_loaded(earlier);
        // The unwinder's cache and the tally name binaries by their earlier ids.
        (self.unwinding, self.stacks, self.not_unwound) = Default::default();
    }

    /// Rewrites the samples among `records`, and gives the number that the filter took out.
    pub fn process(&mut self, records: &mut Vec<u8>, is_behind: bool) -> u64 {
        if records.is_empty() {
            return 0;
        }
        let Self { request, profile, stacks, not_unwound, dropped, unwinding, spare: out, .. } =
            self;
        profile.binaries.reread_jitdumps();
        let mut resolver = Resolver::new(profile);
        resolver.unwinding = unwinding.take();
        let mut filter =
            request.filter.as_ref().map(|it| (Evaluator::new(&it.filter), it.accumulate));
        let (mut count, mut chain) = (0, Vec::new());
        out.clear();
        for record in Records(records) {
            let Some(sample) = profile.live_sample(record) else {
                out.extend_from_slice(record.bytes());
                continue;
            };
            let mut period = None;
            if let Some((evaluator, accumulate)) = &mut filter {
                if !evaluator.matches(&sample, &mut resolver) {
                    dropped.add(&sample);
                    count += 1;
                    continue;
                }
                period = Some(dropped.keep(&sample, *accumulate));
            }
            // The samples of a burst come with their chains.
            let has_dump = sample.attr().sample_type.contains(SampleType::STACK_USER);
            let registers = request.unwound[sample.owner as usize].filter(|_| has_dump);
            if registers.is_some() && sample.user_registers().is_none() {
                chain_without_dump(&sample, &mut chain);
            } else if registers.is_some() && is_behind {
                *not_unwound += 1;
                fallback_chain(&sample, &mut chain);
            } else if registers.is_some() {
                stacks.judged += 1;
                if let Some(reason) = resolver.live_chain(&sample, &mut chain) {
                    *stacks.cut.entry(reason).or_default() += 1;
                }
            }
            let kept = registers.or(request.registers[sample.owner as usize]);
            write(&sample, period, registers.map(|_| &chain[..]), kept, out);
        }
        *unwinding = resolver.unwinding.take();
        records.clear();
        records.extend_from_slice(out);
        count
    }

    /// The user frames of a sample that is of none of the events, and why they are cut if they are.
    pub fn unwind(&mut self, fields: skidless_perfdata::Sample<'_>) -> (Vec<Frame>, Option<Cut>) {
        let mut resolver = Resolver::new(&self.profile);
        resolver.unwinding = self.unwinding.take();
        let cut = self.profile.live_sample_of(0, fields).and_then(|it| resolver.unwind(&it));
        let frames = resolver.unwound_frames().to_vec();
        self.unwinding = resolver.unwinding.take();
        (frames, cut)
    }

    /// Appends the records that end a file, and starts on the next.
    pub fn close(&mut self, out: &mut Vec<u8>) {
        self.dropped.close(self.profile.inputs[0].metadata.events.list(), out);
    }
}

/// Appends the sample with one `word` replaced or added. A `chain` takes the place of the kernel's and
/// of the dump. With a `mask`, only the user registers in it stay.
fn write(
    sample: &Sample<'_>,
    word: Option<(Part, u64)>,
    chain: Option<&[u64]>,
    mask: Option<u64>,
    out: &mut Vec<u8>,
) {
    let (bytes, mut done) = (sample.record().bytes(), Record::HEADER_SIZE);
    encode_record(RecordType::SAMPLE, sample.misc(), out, |out| {
        let mut replace = |part, words: &mut dyn Iterator<Item = u64>| {
            let place = sample.range(part);
            out.extend_from_slice(&bytes[done..place.start]);
            words.for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
            done = place.end;
        };
        if let Some((part, word)) = word {
            replace(part, &mut [word].into_iter());
        }
        if let Some(chain) = chain {
            replace(Part::Callchain, &mut [chain.len() as u64].iter().chain(chain).copied());
        }
        if let Some(mask) = mask {
            let registers = sample.user_registers();
            let abi = (mask != 0).then(|| registers.map_or(0, |it| it.abi as u64));
            let kept = registers.iter().flat_map(|it| it.iter()).filter(|it| mask >> it.0 & 1 == 1);
            replace(Part::UserRegisters, &mut abi.into_iter().chain(kept.map(|it| it.1)));
        }
        if chain.is_some() {
            replace(Part::UserStack, &mut std::iter::empty());
        }
        out.extend_from_slice(&bytes[done..]);
    });
}

#[cfg(test)]
mod tests {
    use skidless_perfdata::{Attr, Callchain, Layout, RegisterAbi, SampleFields, SampleType as S};

    use super::*;
    use crate::resolver::cut_of;

    #[test]
    fn a_driver_that_is_behind_keeps_the_kernels_walk_and_says_so_in_the_chain() {
        let sample_type = S::IP | S::CALLCHAIN | S::REGS_USER | S::STACK_USER | S::WEIGHT;
        let attr =
            Attr { sample_type, sample_regs_user: 0x1c0, sample_stack_user: 64, ..Attr::default() };
        let mut events = vec![Event { attr, ids: vec![1], name: None }];
        let request = Request {
            filter: None,
            unwound: vec![Some(0x80)],
            registers: vec![None],
            follows_threads: true,
        };
        let (kernels, features) = (Events::new(events.clone()).unwrap(), Features::default());
        request.prepare(&mut events, &features).unwrap();
        let (mut driver, mut records) = (Driver::new(request, &kernels, &features), Vec::new());
        let (callchain, user_registers) =
            (vec![Callchain::USER, 10, 20], Some((RegisterAbi::Bits64, vec![6, 7, 8])));
        let fields = SampleFields {
            callchain,
            user_registers,
            user_stack: vec![0; 64],
            weight: 99,
            ..Default::default()
        };
        fields.encode(&attr, &mut records);
        driver.process(&mut records, true);

        let layout = Layout::new(&events[0].attr);
        let written =
            skidless_perfdata::Sample::parse(Record::first(&records).unwrap(), &layout).unwrap();
        let chain = written.callchain().unwrap();
        assert!(chain.0.iter().take(3).eq(fields.callchain) && cut_of(chain).is_none());
        assert!(written.user_registers().unwrap().iter().eq([(7, 7)]));
        assert_eq!((written.weight().unwrap().value, driver.not_unwound), (99, 1));
    }
}
