//! Samples whose registers are those of a function's entry.

use std::sync::Arc;

use skidless_binary::SymbolKind;
use skidless_perfdata::Misc;

use super::{Argument, Origin, State};
use crate::{Binaries, Frame, Resolver, Sample, Site, SiteId, Trigger};

const DIRECT_CALL: u8 = 0xe8;
const DIRECT_CALL_LENGTH: u64 = 5;

/// The state before a function's first instruction runs.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub function: Frame,
    /// The call instruction, if that and not the entry is what was sampled.
    pub call: Option<Frame>,
    pub state: State<'a>,
    pub(super) site: SiteId,
}

/// The function that an event such as `mem:memcpy:x` or `uprobe:memcpy` was set on.
pub fn function_named_by(event: &str) -> Option<&str> {
    let name = match event.strip_prefix("mem:") {
        Some(place) => place.rsplit_once(":x").filter(|(name, _)| !name.ends_with(':'))?.0,
        None => event
            .strip_prefix("uprobe:")
            .map(|it| it.strip_suffix(":u").filter(|it| !it.ends_with(':')).unwrap_or(it))?,
    };
    let has_offset = name.rsplit_once('+').is_some_and(|(_, offset)| is_number(offset));
    (!is_number(name) && !has_offset).then_some(name)
}

fn is_number(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

/// What a worker has found out about each site and event.
#[derive(Default)]
struct Known {
    starts_function: Vec<Option<bool>>,
    names_function: Vec<Option<bool>>,
    declared: Vec<Option<Option<Arc<[Argument]>>>>,
}

fn slot<T>(slots: &mut Vec<Option<T>>, index: usize) -> &mut Option<T> {
    if index >= slots.len() {
        slots.resize_with(index + 1, || None);
    }
    &mut slots[index]
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn of(sample: &Sample<'a>, resolver: &mut Resolver<'_>) -> Option<Self> {
        let (own, state) = (resolver.frame(sample)?, State::of(sample)?);
        let is_exact = sample.misc().has(Misc::EXACT_IP);
        let (function, call) = match (state.origin, state.trigger) {
            // These registers are not from the moment of the sample's address.
            (Origin::KernelEntry, _)
            | (Origin::Interrupt, Trigger::Ibs | Trigger::Pebs | Trigger::PebsCalls) => {
                return None;
            }
            (Origin::Pebs, _) if is_exact => (successor(sample, own, &state, resolver)?, Some(own)),
            _ => (own, None),
        };
        let site = function.site?;
        let is_entry = matches!(state.trigger, Trigger::PebsCalls | Trigger::EmulatedCalls)
            || (matches!(state.trigger, Trigger::ExecuteBreakpoint | Trigger::Probe)
                && event_names_function(sample, resolver))
            || site_starts_function(site, resolver);
        is_entry.then_some(Self { function, call, state, site })
    }

    /// The parameters that the debug information declares. `None` without it.
    pub fn declared(&self, resolver: &mut Resolver<'_>) -> Option<Arc<[Argument]>> {
        let (site, profile) = (resolver.site(self.site), resolver.profile);
        let known = slot(&mut resolver.cache::<Known>().declared, self.site.index());
        known.get_or_insert_with(|| Argument::declared(site, self.state.arch, profile)).clone()
    }

    pub fn caller(&self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Option<Frame> {
        match self.state.origin {
            Origin::Pebs => self.call.or_else(|| self.caller_in_late_dump(sample, resolver)),
            _ => resolver.caller(sample),
        }
    }

    /// The dump is made at the interrupt, when another call may have taken this one's place on the
    /// stack. A direct call shows whether it has.
    pub(crate) fn caller_in_late_dump(
        &self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
    ) -> Option<Frame> {
        // Where the call itself was sampled, the dump is not of the sampled function's entry.
        if self.call.is_some() || self.state.origin != Origin::Pebs {
            return None;
        }
        let sp = self.state.arch.stack_pointer()? as u8;
        let dump_start = sample.user_registers()?.get(sp)?;
        let top =
            sample.user_stack()?.get(self.state.get(sp)?.checked_sub(dump_start)? as usize..)?;
        let address = match self.state.is_32_bit {
            true => u32::from_le_bytes(*top.first_chunk()?).into(),
            false => u64::from_le_bytes(*top.first_chunk()?),
        };
        let call = resolver.locate(sample, address.wrapping_sub(DIRECT_CALL_LENGTH));
        let is_another =
            direct_target(call, resolver).is_some_and(|it| it != self.function.address);
        Some(resolver.locate(sample, address.wrapping_sub(1)))
            .filter(|it| it.site.is_some() && !is_another)
    }
}

/// PEBS shows the state after the sampled instruction, which for a call is the callee's entry.
/// The kernel overwrites the register `ip` with an exact address, and then only the code can tell.
fn successor(
    sample: &Sample<'_>,
    own: Frame,
    state: &State<'_>,
    resolver: &mut Resolver<'_>,
) -> Option<Frame> {
    let ip = state.arch.instruction_pointer().and_then(|bit| state.get(bit as u8));
    let next = ip.filter(|&ip| ip != own.address).or_else(|| direct_target(own, resolver))?;
    Some(resolver.locate(sample, next))
}

fn direct_target(call: Frame, resolver: &Resolver<'_>) -> Option<u64> {
    let site = resolver.site(call.site?);
    let binary = resolver.profile.binaries.load(site.binary)?;
    let code = binary.bytes_at(site.position, DIRECT_CALL_LENGTH as usize)?;
    let distance = i32::from_le_bytes(code.strip_prefix(&[DIRECT_CALL])?.try_into().ok()?);
    Some(call.address.wrapping_add(DIRECT_CALL_LENGTH).wrapping_add_signed(distance.into()))
}

/// The function that an IFUNC chooses has no symbol in a stripped library.
fn event_names_function(sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> bool {
    let name = &resolver.profile.event(sample.event).name;
    let known = slot(&mut resolver.cache::<Known>().names_function, sample.event.0 as usize);
    *known.get_or_insert_with(|| function_named_by(name).is_some())
}

fn site_starts_function(id: SiteId, resolver: &mut Resolver<'_>) -> bool {
    let (site, binaries) = (resolver.site(id), &resolver.profile.binaries);
    let known = slot(&mut resolver.cache::<Known>().starts_function, id.index());
    *known.get_or_insert_with(|| starts_function(site, binaries))
}

fn starts_function(site: Site, binaries: &Binaries) -> bool {
    let Site { binary, position: at, .. } = site;
    let symbol = binaries.load(binary).and_then(|it| Some(it.symbol(it.symbol_at(at)?)));
    symbol.is_some_and(|symbol| {
        // `work.cold` is jumped to from the middle of `work`.
        let is_fragment = memchr::memmem::find(symbol.raw_name, b".cold").is_some();
        let is_code = !matches!(symbol.kind, SymbolKind::Data | SymbolKind::Label);
        symbol.start == at && is_code && !is_fragment
    })
}
