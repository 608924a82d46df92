//! The thread that copies binaries to the build-id cache, once a sample refers to them.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::mpsc::Receiver;

use foldhash::{HashMap, HashSet};
use skidless_binary::{BuildIdCache, build_id_of};
use skidless_perfdata::{Sample, SampleType as S};
use skidless_pmu::Plan;

use crate::Options;

const PAGE: u64 = 4096;
/// Past these limits a binary is copied without a sample, which bounds descriptors and time.
const MOST_WAITING: usize = 256;
const MOST_MAPPINGS: usize = 256;

/// The pages of code that samples refer to. Processes are not told apart, which can only cause a
/// needless copy.
#[derive(Default)]
pub(crate) struct SampledPages {
    known: HashSet<u64>,
    /// Those of them that the cache thread has not been told of.
    new: Vec<u64>,
}

impl SampledPages {
    /// `None` if every binary must be copied at once: because samples hold addresses that are not
    /// looked at here, or do not reach the writer thread soon after their mappings.
    pub fn if_useful(plan: &Plan, options: &Options) -> Option<Self> {
        let opaque = S::ADDR | S::RAW | S::STACK_USER | S::REGS_USER | S::REGS_INTR;
        let is_plain = plan.events.iter().all(|event| {
            let removed =
                if event.unwound == Some(0) { S::STACK_USER | S::REGS_USER } else { S::empty() };
            !(event.attr.sample_type - removed).intersects(opaque)
        });
        let is_prompt = options.threads.is_none() && !options.request.overwrite;
        (options.cache.is_some() && is_plain && is_prompt).then(Self::default)
    }

    pub fn add(&mut self, sample: &Sample<'_>) {
        let callers = sample.callchain().into_iter().flat_map(|chain| chain.0.iter());
        let branches = sample.branches().into_iter().flat_map(|stack| stack.iter());
        let addresses = callers.chain(branches.flat_map(|it| [it.from, it.to])).chain(sample.ip());
        let pages = addresses.map(|address| address / PAGE * PAGE);
        self.new.extend(pages.filter(|&page| self.known.insert(page)));
    }

    /// A new mapping may lie where another has had samples.
    pub fn forget(&mut self) {
        self.known.clear();
    }

    pub(super) fn news(&mut self) -> Option<Request> {
        (!self.new.is_empty()).then(|| Request::Sampled(std::mem::take(&mut self.new)))
    }
}

pub(super) enum Request {
    Mapped(Mapping),
    /// The addresses of pages.
    Sampled(Vec<u64>),
}

/// An executable mapping of a file with a build id.
pub(super) struct Mapping {
    pub pid: u32,
    pub name: PathBuf,
    pub id: Vec<u8>,
    pub addresses: Range<u64>,
    /// Where the file may be found.
    pub paths: [PathBuf; 4],
}

/// A binary that no sample has referred to yet. It is kept open, in case it is replaced meanwhile.
struct Waiting {
    name: PathBuf,
    file: File,
    mappings: Vec<Range<u64>>,
}

/// Serves `requests` until they end, and returns the first failure.
pub(super) fn run(
    cache: &BuildIdCache,
    requests: Receiver<Request>,
    waits_for_samples: bool,
) -> io::Result<()> {
    let (mut waiting, mut copied) = (HashMap::<Vec<u8>, Waiting>::default(), HashSet::default());
    let mut result = Ok(());
    for request in requests {
        let due: Vec<_> = match request {
            Request::Mapped(Mapping { id, .. }) if copied.contains(&id) => continue,
            Request::Mapped(Mapping { pid, name, id, addresses, paths }) => {
                let open = || {
                    let path = paths
                        .iter()
                        .find(|it| build_id_of(it).is_some_and(|it| it.starts_with(&id)))?;
                    Some(Waiting {
                        name: name.clone(),
                        file: File::open(path).ok()?,
                        mappings: Vec::new(),
                    })
                };
                let Some(mut binary) = waiting.remove(&id).or_else(open) else {
                    // If the process has gone too, that is for the reader to report.
                    result = result.and(cache.add_from_process(pid, &name, &id));
                    continue;
                };
                binary.mappings.push(addresses);
                let has_room =
                    waiting.len() < MOST_WAITING && binary.mappings.len() < MOST_MAPPINGS;
                if waits_for_samples && has_room {
                    waiting.insert(id, binary);
                    continue;
                }
                vec![(id, binary)]
            }
            Request::Sampled(pages) => {
                let pages = BTreeSet::from_iter(pages);
                let is_sampled = |it: &Range<u64>| pages.range(it.clone()).next().is_some();
                waiting.extract_if(|_, binary| binary.mappings.iter().any(is_sampled)).collect()
            }
        };
        for (id, Waiting { name, file, .. }) in due {
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            result = result.and(cache.add_file(path.as_ref(), &name, &id));
            copied.insert(id);
        }
    }
    cache.trim();
    result
}
