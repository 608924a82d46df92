//! A worker's view of the profile: threads, code and stacks, on demand and with caches.

mod allocations;
mod cause;
mod compacted;
mod frame_pointers;
mod generated;
mod own;
mod sites;
mod source;
mod stack;
mod tally;
mod unwound;

#[cfg(test)]
pub(crate) use compacted::cut_of;
pub use compacted::{append_user_chain, compact_attr, needs_unwinding};
pub(crate) use compacted::{chain_without_dump, fallback_chain, live_attr};
pub use own::Spot;
pub(crate) use sites::slot;
pub use sites::{Frame, Site, SiteId};
pub use skidless_binary::unwind::Cut;
pub use tally::StackTally;
pub(crate) use unwound::Unwinding;

use std::any::Any;

use foldhash::HashMap;
use skidless_binary::SymbolIndex;
use skidless_perfdata::CpuMode;

use crate::timeline::{Context, Lookup, View};
use crate::{BinaryId, Input, Key, Mapping, Moment, Profile, Sample, Tally, TextId, Thread};
use frame_pointers::Role;
use own::Own;
use sites::Sites;
use source::Sources;
use stack::Stack;

const CACHED_THREADS: usize = 256;
const CACHED_LOOKUPS: usize = 1024;

#[derive(Clone, Default)]
struct CachedThread {
    input: usize,
    task: (i32, i32),
    context: Context,
}

pub struct Resolver<'p> {
    pub profile: &'p Profile,
    threads: Vec<CachedThread>,
    /// With the id of the view.
    lookups: Vec<Option<(u32, Lookup<'p>)>>,
    sites: Sites,
    own: Own,
    pub(crate) data: crate::memory::Recent,
    /// The last sample's stack, since each field of a key may ask for it.
    stack: Stack,
    /// A live driver hands this from one resolver to the next.
    pub(crate) unwinding: Option<Box<Unwinding>>,
    /// By site, each with its binary, which spares a look at the much larger table of sites.
    roles: Vec<Option<(Role, BinaryId)>>,
    /// What becomes [`StackTally::cut`].
    cuts: HashMap<(Cut, Option<BinaryId>), u64>,
    sources: Sources,
    texts: HashMap<(&'static str, u64), TextId>,
    caches: Vec<Box<dyn Any>>,
    pub(crate) tally: Tally,
}

/// Which of a thread's addresses, and what for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    /// An instruction that was running, or data.
    Current,
    /// The innermost entry of the kernel's or the user's part of a stack.
    Interrupted,
    Return,
}

#[cold]
fn refill<'c, 'p>(
    cached: &'c mut Option<(u32, Lookup<'p>)>,
    input: &'p Input,
    view: View,
    address: u64,
) -> &'c mut Lookup<'p> {
    &mut cached.insert((view.id, input.timeline.lookup(view, address))).1
}

impl<'p> Resolver<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        Self {
            profile,
            threads: vec![CachedThread::default(); CACHED_THREADS],
            lookups: vec![None; CACHED_LOOKUPS],
            sites: Sites::default(),
            own: Own::new(profile),
            data: crate::memory::Recent::default(),
            stack: Stack::default(),
            unwinding: None,
            roles: Vec::new(),
            cuts: HashMap::default(),
            sources: Sources::default(),
            texts: HashMap::default(),
            caches: Vec::new(),
            tally: Tally::default(),
        }
    }

    #[inline]
    fn context_of(&mut self, input: &Input, task: (i32, i32), at: Moment) -> &Context {
        let cached = &mut self.threads[task.1 as usize % CACHED_THREADS];
        if cached.task != task
            || cached.input != input.number
            || !cached.context.valid.contains(&at)
        {
            let context = input.timeline.context(task.0, task.1, at);
            *cached = CachedThread { input: input.number, task, context };
        }
        &cached.context
    }

    #[inline]
    fn context(&mut self, sample: &Sample<'_>) -> &Context {
        self.context_of(sample.input, sample.task().unwrap_or((-1, -1)), sample.at)
    }

    #[inline]
    pub fn thread(&mut self, sample: &Sample<'_>) -> Thread {
        self.context(sample).thread
    }

    /// The thread with this process and thread id, once the record at `at` has taken effect.
    pub fn thread_at(&mut self, input: &Input, task: (i32, i32), at: Moment) -> Thread {
        self.context_of(input, task, at).thread
    }

    /// Equal for samples in which every address has the same mapping.
    #[inline]
    pub fn address_space(&mut self, sample: &Sample<'_>) -> u64 {
        let context = self.context(sample);
        u64::from(context.user.id) << 32 | u64::from(context.kernel.id)
    }

    /// The path of the sample's cgroup.
    pub fn cgroup(&self, sample: &Sample<'_>) -> Option<TextId> {
        sample.input.timeline.cgroup(sample.word(skidless_perfdata::Part::Cgroup)?)
    }

    /// Guests and hypervisors have none.
    #[inline]
    fn view(&mut self, sample: &Sample<'_>, mode: CpuMode) -> Option<View> {
        match mode {
            CpuMode::Kernel => Some(self.context(sample).kernel),
            CpuMode::User => Some(self.context(sample).user),
            _ => None,
        }
    }

    #[inline(always)]
    fn lookup(
        &mut self,
        input: usize,
        view: View,
        address: u64,
        usage: Usage,
    ) -> Option<&'p Mapping> {
        let slot = sites::slot(view.id, address >> 16, CACHED_LOOKUPS);
        let lookup = match &mut self.lookups[slot] {
            Some((id, lookup)) if *id == view.id && lookup.valid.contains(&address) => lookup,
            stale => refill(stale, &self.profile.inputs[input], view, address),
        };
        lookup.mapping.filter(|_| !lookup.before_exec || usage != Usage::Current)
    }

    #[inline]
    fn resolve(
        &mut self,
        sample: &Sample<'_>,
        view: Option<View>,
        address: u64,
        usage: Usage,
    ) -> Frame {
        let Some(view) = view else { return Frame { address, site: None } };
        let scope = view.id.wrapping_mul(3).wrapping_add(usage as u32);
        let site = self.sites.cached(scope, address).unwrap_or_else(|| {
            let site = self.find_site(sample, view, address, usage);
            let timed = site.and_then(|site| self.number_by_time(sample, site));
            timed.or_else(|| self.sites.add(scope, address, site))
        });
        Frame { address, site }
    }

    #[inline(always)]
    fn find_site(
        &mut self,
        sample: &Sample<'_>,
        view: View,
        address: u64,
        usage: Usage,
    ) -> Option<Site> {
        let mapping = self.lookup(sample.input.number, view, address, usage)?;
        let (binary, is_return) = (mapping.binary, usage == Usage::Return);
        let mapped = Site { binary, position: mapping.position_of(address), is_return };
        if !self.profile.binaries.has_generated_code() {
            return Some(mapped);
        }
        Some(self.hidden_generated(sample, mapped, address).unwrap_or(mapped))
    }

    /// An address that the sample holds without saying whose it is, such as a branch's end or a
    /// data address. It is looked for in the sample's own mode first.
    #[inline]
    pub fn locate(&mut self, sample: &Sample<'_>, address: u64) -> Frame {
        let [first, second] = self.views(sample);
        let frame = self.resolve(sample, Some(first), address, Usage::Current);
        match frame.site {
            Some(_) => frame,
            None => self.resolve(sample, Some(second), address, Usage::Current),
        }
    }

    /// The two ends of a branch. The user's mappings come first, as in `perf report`, because an old
    /// recorder's kernel mapping covers them.
    #[inline]
    pub(crate) fn locate_ends(&mut self, sample: &Sample<'_>, ends: [u64; 2]) -> [Frame; 2] {
        let Context { user, kernel, .. } = *self.context(sample);
        ends.map(|address| match self.resolve(sample, Some(user), address, Usage::Current) {
            Frame { site: None, .. } => self.resolve(sample, Some(kernel), address, Usage::Current),
            frame => frame,
        })
    }

    /// Like [`Self::locate`], but remembers nothing, so it suits addresses that seldom repeat.
    pub fn mapping(&mut self, sample: &Sample<'_>, address: u64) -> Option<&'p Mapping> {
        let (input, views) = (sample.input.number, self.views(sample));
        views.into_iter().find_map(|view| self.lookup(input, view, address, Usage::Current))
    }

    #[inline]
    fn views(&mut self, sample: &Sample<'_>) -> [View; 2] {
        let Context { user, kernel, .. } = *self.context(sample);
        if sample.misc().cpu_mode() == CpuMode::Kernel { [kernel, user] } else { [user, kernel] }
    }

    #[inline]
    pub fn site(&self, id: SiteId) -> Site {
        self.sites.get(id)
    }

    /// The symbol that holds the site's own position, which is what `perf script` prints.
    #[inline]
    pub fn symbol(&mut self, id: SiteId) -> Option<SymbolIndex> {
        self.sites.symbols(id, &self.profile.binaries).at_position
    }

    /// The function that was running there. A call that never returns can be its function's last
    /// instruction, so for a return address this may differ from [`Self::symbol`].
    #[inline]
    pub fn function(&mut self, id: SiteId) -> Option<SymbolIndex> {
        self.sites.symbols(id, &self.profile.binaries).running
    }

    /// A text as a key. It is spelled only the first time that this worker meets `source`: a field's
    /// name, and a number that decides the text.
    pub fn text<T: AsRef<[u8]>>(
        &mut self,
        source: (&'static str, u64),
        spell: impl FnOnce() -> T,
    ) -> Key {
        Key::Text(*self.texts.entry(source).or_insert_with(|| self.profile.texts.intern(spell())))
    }

    /// This worker's one value of a type, for what a field remembers between samples.
    pub fn cache<T: Default + 'static>(&mut self) -> &mut T {
        if !self.caches.iter().any(|cache| cache.is::<T>()) {
            self.caches.push(Box::<T>::default());
        }
        self.caches.iter_mut().find_map(|cache| cache.downcast_mut()).expect("it was just added")
    }

    pub(crate) fn into_tally(mut self) -> Tally {
        self.tally_binaries();
        self.tally.stacks.cut.extend(self.cuts);
        self.tally
    }
}
