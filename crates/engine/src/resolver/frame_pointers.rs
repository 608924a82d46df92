//! Mending and judging the stacks that the kernel takes from frame pointers.

use skidless_binary::Machine;
use skidless_binary::unwind::{Code, Cut, FrameKind, Place, ReturnAddress};
use skidless_perfdata::{AttrFlags, CpuMode, EventType, SampleType};
use skidless_pmu::sample::Arch;

use super::stack::{Stack, Verdict};
use super::{Frame, Resolver, SiteId, Usage};
use crate::{BinaryId, Sample};

/// The default of `kernel.perf_event_max_stack`.
const USUAL_DEPTH_LIMIT: usize = 127;
/// Above these, arm64 keeps a pointer's authentication code.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// Beyond these there is only start-up code, which seldom has frame pointers.
const ROOTS: [&str; 12] = [
    "main",
    "_start",
    "__libc_start_call_main",
    "__libc_start_main",
    "__libc_start_main_impl",
    "libc_start_main_stage2",
    "start_thread",
    "execute_native_thread_routine",
    "_dl_start",
    "_dl_start_user",
    "clone",
    "__clone",
];
/// Their functions that start a thread have no name without a debug file.
const THREAD_LIBRARIES: [&str; 5] = ["libc.so", "libc-", "libpthread", "libstdc++", "ld-musl"];

/// What a site means for a walk along frame pointers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Known(FrameKind),
    /// It has no frame pointer, and may be what starts a thread.
    UnnamedInThreadLibrary,
    /// Its binary is missing, or it is the kernel's.
    Unreadable,
    /// It is in no code.
    Astray,
}

impl<'p> Resolver<'p> {
    /// Without a call chain, a small dump may still tell the caller.
    pub(super) fn add_only_caller(&mut self, sample: &Sample<'_>, stack: &mut Stack) {
        let is_current = !sample.is_precise();
        if is_current && sample.user_stack().is_some() && sample.misc().cpu_mode() == CpuMode::User
        {
            let own = self.frame(sample);
            let caller = own.and_then(|own| self.read_caller(sample, own.site?));
            stack.frames.extend(own.zip(caller).into_iter().flat_map(<[Frame; 2]>::from));
        }
    }

    /// Adds the caller that the walk skipped because the innermost function has no frame.
    pub(super) fn mend(&mut self, sample: &Sample<'_>, stack: &mut Stack) -> bool {
        let attr = sample.attr();
        if !attr.sample_type.intersects(SampleType::STACK_USER | SampleType::REGS_USER)
            || attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER)
        {
            return false;
        }
        let Some(site) = stack.frames.get(stack.user_start).and_then(|it| it.site) else {
            return false;
        };
        let is_skipped = !self.has_frame_record(site) && !self.kernel_adds_caller(sample, site);
        let caller = is_skipped.then(|| self.read_caller(sample, site)).flatten();
        caller.map(|caller| stack.frames.insert(stack.user_start + 1, caller)).is_some()
    }

    fn has_frame_record(&mut self, site: SiteId) -> bool {
        let Some(code) = self.code(site) else { return false };
        let unwinder = &mut self.unwinding.get_or_insert_default().unwinder;
        unwinder.frame_kind(Place::Code(code), false) == FrameKind::FramePointer
    }

    fn read_caller(&mut self, sample: &Sample<'_>, site: SiteId) -> Option<Frame> {
        let code = self.code(site)?;
        let register = |bit: Option<u32>| sample.user_registers()?.get(bit? as u8);
        let dumped = |offset: i64| sample.user_stack()?.get(usize::try_from(offset).ok()?..);
        let word = |offset: i64| Some(u64::from_le_bytes(*dumped(offset)?.first_chunk()?));
        let arch = sample.input.arch;
        let address = if code.binary.machine() == Some(Machine::X86) {
            let entry = code.binary.symbol(self.symbol(site)?).start;
            u32::from_le_bytes(*dumped(0).filter(|_| entry == code.position)?.first_chunk()?).into()
        } else {
            match self.unwinding.get_or_insert_default().unwinder.return_address(code)? {
                ReturnAddress::LinkRegister => register(arch.link_register())?,
                // A precise event's dump begins at an earlier stack pointer.
                _ if sample.is_precise() => return None,
                ReturnAddress::FromStackPointer(offset) => word(offset)?,
                ReturnAddress::FromFramePointer(offset) => {
                    let (base, top) = (arch.frame_pointer(), arch.stack_pointer());
                    word(offset.wrapping_add(register(base)?.wrapping_sub(register(top)?) as i64))?
                }
            }
        };
        let address = if arch == Arch::Arm64 { address & ADDRESS_BITS } else { address };
        let user = self.view(sample, CpuMode::User);
        Some(self.resolve(sample, user, address, Usage::Return)).filter(|it| it.site.is_some())
    }

    /// From Linux 6.12, for a uprobe on `push %rbp` or `endbr64`.
    pub(super) fn kernel_adds_caller(&self, sample: &Sample<'_>, site: SiteId) -> bool {
        let (kind, features) = (sample.attr().kind, &sample.input.metadata.features);
        let is_uprobe = |(number, name): &(u32, String)| *number == kind.0 && name == "uprobe";
        let is_probe = kind == EventType::TRACEPOINT
            || (kind.0 > EventType::BREAKPOINT.0 && features.pmu_types.iter().any(is_uprobe));
        if !is_probe || sample.input.arch != Arch::X86 || sample.misc().cpu_mode() != CpuMode::User
        {
            return false;
        }
        let release = features.os_release.as_deref().unwrap_or_default();
        let version = release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
        let bytes = self.code(site).and_then(|code| code.binary.bytes_at(code.position, 4));
        version.ge([6, 12]) && matches!(bytes, Some([0x55, ..] | [0xf3, 0x0f, 0x1e, 0xfa]))
    }

    fn code(&self, id: SiteId) -> Option<Code<'p>> {
        let site = self.site(id);
        match self.profile.binaries.place(site.binary, site.instruction(), u64::MAX) {
            Place::Code(code) => Some(code),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn role(&mut self, id: SiteId) -> (Role, BinaryId) {
        match self.roles.get(id.index()) {
            Some(&Some(role)) => role,
            _ => {
                let role = (self.work_out_role(id), self.site(id).binary);
                self.roles.resize(self.roles.len().max(id.index() + 1), None);
                *self.roles[id.index()].insert(role)
            }
        }
    }

    #[cold]
    fn work_out_role(&mut self, id: SiteId) -> Role {
        let (site, binaries) = (self.site(id), &self.profile.binaries);
        let place = binaries.place(site.binary, site.instruction(), self.sites.origin(id).time());
        let code = match place {
            Place::Code(code) => code,
            Place::Generated | Place::Described(..) | Place::Vdso32 => {
                let unwinder = &mut self.unwinding.get_or_insert_default().unwinder;
                return Role::Known(unwinder.frame_kind(place, site.is_return));
            }
            Place::MissingBinary => return Role::Unreadable,
            Place::NotMapped => return Role::Astray,
        };
        let symbol = self.function(id).map(|index| code.binary.symbol(index));
        let name = symbol.and_then(|it| it.raw_name.split(|&byte| byte == b'@').next());
        if ROOTS.iter().any(|root| Some(root.as_bytes()) == name) {
            return Role::Known(FrameKind::Root);
        }
        let library = &binaries.info(site.binary).name;
        let unwinder = &mut self.unwinding.get_or_insert_default().unwinder;
        match unwinder.frame_kind(place, site.is_return) {
            FrameKind::SkipsCaller | FrameKind::NoFramePointer
                if site.is_return
                    && symbol.is_none()
                    && THREAD_LIBRARIES.iter().any(|it| library.starts_with(it)) =>
            {
                Role::UnnamedInThreadLibrary
            }
            // Whatever the machine, a function has no frame at its first instruction.
            FrameKind::Unknown if symbol.is_some_and(|it| it.start == code.position) => {
                Role::Known(FrameKind::SkipsCaller)
            }
            kind => Role::Known(kind),
        }
    }

    /// A stack is cut only on evidence: it reaches no root, and some code in it explains why.
    pub(super) fn judge_frame_pointers(&mut self, sample: &Sample<'_>, mended: bool) -> Verdict {
        let (start, end) = (self.stack.user_start, self.stack.frames.len());
        // The binaries of the first frame that spoiled the frame pointer, and of the first that
        // kept none since it was last known to be good.
        let (mut spoiler, mut suspect, mut is_code) = (None, None, true);
        for place in start..end {
            let Some(site) = self.stack.frames[place].site else {
                is_code = false;
                break;
            };
            let (role, binary) = self.role(site);
            let kind = match role {
                Role::UnnamedInThreadLibrary
                    if spoiler.is_none() && self.is_start_up(sample, place) =>
                {
                    FrameKind::Root
                }
                Role::UnnamedInThreadLibrary => FrameKind::NoFramePointer,
                Role::Unreadable if spoiler.is_none() => return Verdict::default(),
                Role::Unreadable | Role::Astray => {
                    is_code = false;
                    break;
                }
                Role::Known(kind) => kind,
            };
            match kind {
                FrameKind::Root => return Verdict::default(),
                FrameKind::FramePointer => suspect = None,
                FrameKind::Unknown => {}
                FrameKind::NoFramePointer | FrameKind::SkipsCaller | FrameKind::Signal => {
                    let has_caller =
                        place == start && (mended || self.kernel_adds_caller(sample, site));
                    if kind == FrameKind::NoFramePointer {
                        spoiler = spoiler.or(Some(binary));
                    }
                    if !has_caller {
                        suspect = suspect.or(Some(binary));
                        self.stack.gaps.push(place + 1);
                    }
                }
            }
        }
        let culprit = spoiler.or(suspect);
        // A walk through other data can go in a circle, and so reach the limit too.
        let cut = match (is_full(sample, end - usize::from(mended)), culprit) {
            (true, None) if is_code => Some(Cut::ChainFull),
            (true, _) | (_, Some(_)) => Some(Cut::NoFramePointer),
            _ => None,
        };
        Verdict { cut, culprit }
    }

    /// Whether unnamed library code is what called a thread's function, or a `main` without a name.
    fn is_start_up(&mut self, sample: &Sample<'_>, place: usize) -> bool {
        let [callee, own] = [place.saturating_sub(1), place].map(|at| self.stack.frames[at].site);
        let Some((callee, own)) = callee.zip(own) else { return false };
        self.site(callee).binary != self.site(own).binary
            && (sample.task().is_some_and(|(pid, tid)| pid != tid)
                || self.function(callee).is_none())
    }
}

fn is_full(sample: &Sample<'_>, frames: usize) -> bool {
    match sample.attr().sample_max_stack {
        0 => frames == USUAL_DEPTH_LIMIT,
        limit => frames == usize::from(limit),
    }
}
