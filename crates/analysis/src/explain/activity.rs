//! What a sample's stack shows it to be part of: allocating, locking, or some work of the kernel's.

use foldhash::HashMap;
use skidless_binary::HEAP_LIBRARY;
use skidless_engine::waits::UNSAMPLED_ADDRESS;
use skidless_engine::{Frame, Key, Resolver, Sample, SiteId, Value};
use skidless_perfdata::{AttrFlags, CpuMode};

use super::rows::Rows;
use super::{Cause, Evidence, KernelWork};
use crate::waits::is_locking;

/// The entries of C's allocators, after any of their prefixes, and glibc's inner functions.
const ALLOCATING: [&str; 16] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "mallocx",
    "sdallocx",
    "_int_malloc",
    "_int_free",
    "_int_realloc",
    "malloc_consolidate",
    "unlink_chunk",
    "sysmalloc",
];
const ALLOCATOR_PREFIXES: [&str; 7] =
    ["", "__libc_", "__GI___libc_", "je_", "_rjem_", "tc_", "mi_"];
/// How the names of other languages' allocating functions begin.
const ALLOCATING_STARTS: [&str; 4] =
    ["operator new", "operator delete", "__rdl_", "runtime.mallocgc"];
const FAULTING: [&str; 4] = ["page_fault", "handle_mm_fault", "do_user_addr_fault", "do_mem_abort"];
/// The kernel's way in and out, which does not say which call it is for.
const ENTERING: [&str; 4] = ["entry_SYSCALL", "do_syscall_64", "el0_svc", "syscall_exit"];
/// Some compilers end the first three in a jump to one of the others.
const SYSTEM_CALL_PREFIXES: [&str; 5] =
    ["__x64_sys_", "__arm64_sys_", "__ia32_sys_", "__se_sys_", "__do_sys_"];
/// glibc's function for a system call has the call's name, after any of these.
const WRAPPER_PREFIXES: [&str; 5] = ["", "__", "__libc_", "__GI___", "__GI___libc_"];
/// Functions with a system call's name that mostly do their work without the kernel.
const NOT_WRAPPERS: [&str; 6] =
    ["clock_gettime", "clock_getres", "gettimeofday", "time", "getcpu", "exit"];
/// An allocator and a lock are looked for in this many of the innermost frames in user mode.
const DEEPEST: usize = 8;
const DEEPEST_LOCK: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Activity {
    Plain,
    /// In the library that `--heap` preloads.
    Recorder,
    Allocating,
    /// Taking or releasing a lock, with the kernel's part in that.
    Locking,
    Kernel(KernelWork<Key>),
}

/// What one frame says.
#[derive(Clone, Copy)]
enum Sign {
    Of(Activity),
    /// The C library's function for a system call. The kernel's own often ends in a jump, and so is
    /// on no stack.
    Wrapper(Key),
}

#[derive(Default)]
pub(super) struct Classifier(HashMap<SiteId, Sign>);

fn of_site(site: SiteId, resolver: &mut Resolver<'_>) -> Sign {
    let (profile, binary) = (resolver.profile, resolver.site(site).binary);
    let (info, symbol) = (profile.binaries.info(binary), resolver.function(site));
    let name = symbol.map(|it| profile.binaries.symbol_name(binary, it)).unwrap_or_default();
    if info.is_in_kernel() {
        return Sign::Of(Activity::Kernel(
            match SYSTEM_CALL_PREFIXES.iter().find_map(|it| name.strip_prefix(it)) {
                Some(call) => KernelWork::SystemCall(Key::Text(profile.texts.intern(call))),
                None if ENTERING.iter().any(|it| name.starts_with(it)) => {
                    KernelWork::SystemCall(Key::Absent)
                }
                None if FAULTING.iter().any(|it| name.contains(it)) => KernelWork::PageFaults,
                None => KernelWork::Other,
            },
        ));
    }
    // Versions, PLT entries and a compiler's copies have suffixes.
    let stem = name.split(['@', '.']).next().unwrap_or_default();
    let is_call = |it: &&str| it.parse::<syscalls::Sysno>().is_ok() && !NOT_WRAPPERS.contains(it);
    let call = WRAPPER_PREFIXES.iter().filter_map(|it| stem.strip_prefix(it)).find(is_call);
    if let Some(call) = call.filter(|_| info.name.starts_with("libc.so")) {
        return Sign::Wrapper(Key::Text(profile.texts.intern(call)));
    }
    let mut entries = ALLOCATOR_PREFIXES.iter().filter_map(|it| stem.strip_prefix(it));
    Sign::Of(if info.name.starts_with(HEAP_LIBRARY) {
        Activity::Recorder
    } else if entries.any(|it| ALLOCATING.contains(&it))
        || ALLOCATING_STARTS.iter().any(|it| name.starts_with(it))
    {
        Activity::Allocating
    } else if is_locking(&name) {
        Activity::Locking
    } else {
        Activity::Plain
    })
}

impl Classifier {
    /// How many of the innermost frames are the allocator's, with what it calls.
    pub fn allocators_frames(&mut self, path: &[Frame], resolver: &mut Resolver<'_>) -> usize {
        let is_allocating = |frame: &Frame| {
            let sign = frame.site.map(|it| self.sign(it, resolver));
            matches!(sign, Some(Sign::Of(Activity::Allocating | Activity::Recorder)))
        };
        path.iter().rposition(is_allocating).map_or(0, |it| it + 1)
    }

    fn sign(&mut self, site: SiteId, resolver: &mut Resolver<'_>) -> Sign {
        *self.0.entry(site).or_insert_with(|| of_site(site, resolver))
    }

    /// `path` is the sample's, innermost first.
    pub fn activity(
        &mut self,
        sample: &Sample<'_>,
        path: &[Frame],
        resolver: &mut Resolver<'_>,
    ) -> Activity {
        if sample.ip() == Some(UNSAMPLED_ADDRESS) {
            return Activity::Kernel(KernelWork::Unsampled);
        }
        let mut kernel = (sample.misc().cpu_mode() == CpuMode::Kernel).then_some(KernelWork::Other);
        let (mut depth, mut is_locking) = (0, false);
        for site in path.iter().filter_map(|it| it.site) {
            let activity = match self.sign(site, resolver) {
                Sign::Of(activity) => activity,
                Sign::Wrapper(name) => {
                    if depth == 0 && matches!(kernel, None | Some(KernelWork::SystemCall(_))) {
                        kernel = Some(KernelWork::SystemCall(name));
                    }
                    Activity::Plain
                }
            };
            match activity {
                Activity::Kernel(KernelWork::Other) => continue,
                Activity::Kernel(KernelWork::SystemCall(Key::Absent))
                    if matches!(kernel, Some(KernelWork::SystemCall(_))) =>
                {
                    continue;
                }
                // A fault within a system call is part of the call.
                Activity::Kernel(work) => {
                    kernel = Some(work);
                    continue;
                }
                Activity::Recorder if depth == 0 => return Activity::Recorder,
                // The library has passed the call on to the allocator.
                Activity::Recorder | Activity::Allocating => return Activity::Allocating,
                Activity::Locking => is_locking |= depth < DEEPEST_LOCK,
                Activity::Plain => {}
            }
            depth += 1;
            if depth == DEEPEST {
                break;
            }
        }
        match kernel {
            _ if is_locking => Activity::Locking,
            work => work.map_or(Activity::Plain, Activity::Kernel),
        }
    }
}

/// All the time in the allocator is one cause, since a program's allocations have one remedy.
pub(super) fn causes<'p>(rows: &mut Rows<'p>) -> Vec<Cause<'p>> {
    let profile = rows.profile;
    let allocating = rows.take(|it| it.activity == Activity::Allocating);
    let mut cause = rows.cause(&allocating, Evidence::Compute { was_examined: false });
    let lines =
        allocating.ranked(profile, |it| if it.line == Key::Absent { it.function } else { it.line });
    let is_shown = |key| [&cause.line, &cause.function].contains(&&profile.show(key));
    let own = lines.iter().find(|it| is_shown(it.0)).map_or(0, |it| it.1);
    let next = lines.iter().find(|it| !is_shown(it.0)).map_or(Key::Absent, |it| it.0);
    let share = own as f64 / allocating.time.max(1) as f64;
    cause.evidence = Evidence::Allocation { share, next_line: profile.show(next) };

    // The way in and out counts for the call that its line makes, if that makes only one.
    let mut calls = HashMap::<[Key; 2], Key>::default();
    for (place, _) in &rows.left {
        if let Activity::Kernel(KernelWork::SystemCall(name @ Key::Text(_))) = place.activity {
            let known = calls.entry([place.function, place.line]).or_insert(name);
            *known = if *known == name { name } else { Key::Absent };
        }
    }
    let claims = rows.take_by(|it| match it.activity {
        Activity::Kernel(KernelWork::SystemCall(Key::Absent)) => {
            let name = calls.get(&[it.function, it.line]).copied().unwrap_or(Key::Absent);
            Some((KernelWork::SystemCall(name), 1.0))
        }
        Activity::Kernel(work) => Some((work, 1.0)),
        _ => None,
    });
    let of_kernel = claims.into_iter().map(|(work, claim)| {
        let work = match work {
            KernelWork::PageFaults => KernelWork::PageFaults,
            KernelWork::SystemCall(name) => KernelWork::SystemCall(profile.show(name)),
            KernelWork::Other => KernelWork::Other,
            KernelWork::Unsampled => {
                let flags = profile.timer_event().map(|it| profile.event(it).attr.flags);
                let evidence = match flags.is_some_and(|it| it.contains(AttrFlags::EXCLUDE_KERNEL))
                {
                    true => Evidence::Kernel(KernelWork::Unsampled),
                    false => Evidence::Unsampled,
                };
                return Cause { function: Value::Absent, ..rows.cause(&claim, evidence) };
            }
        };
        rows.cause(&claim, Evidence::Kernel(work))
    });
    of_kernel.chain([cause]).collect()
}
