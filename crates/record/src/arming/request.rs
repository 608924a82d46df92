//! An event on a symbol, and which definitions it is about.

use skidless_binary::SymbolKind;
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, EventType};
use skidless_pmu::Symbolic;

use super::images::{Definition, Image};
use crate::system::event::EventFd;

const EXECUTE: u32 = 4;

pub(super) struct SymbolRequest {
    /// The event's index in the plan.
    pub event: usize,
    pub name: String,
    pub attr: Attr,
    pub symbol: Symbolic,
    pub rings: Vec<CpuRing>,
}

/// A CPU, the id of an event's placeholder there, and the owner of its ring.
pub(super) type CpuRing = (u32, u64, EventFd);

impl SymbolRequest {
    pub fn is_probe(&self) -> bool {
        self.attr.kind != EventType::BREAKPOINT
    }

    pub fn is_on_code(&self) -> bool {
        self.is_probe() || self.attr.bp_type == EXECUTE
    }

    /// The program's own definitions hide the libraries', and theirs hide the loader's.
    /// The loader's count only once the C library is mapped, which may yet hide them.
    pub fn definitions(&self, images: &[Image]) -> Vec<Definition> {
        let has_libc = images.iter().any(|image| image.contents.is_libc());
        let images = || images.iter().filter(|image| has_libc || !image.contents.is_loader());
        let rank = |image: &Image| (image.contents.is_loader(), !image.is_program);
        let fits = |it: &Definition| !self.is_on_code() || it.kind != SymbolKind::Data;
        let of = |image: &Image| Vec::from_iter(image.definitions(&self.symbol.name).filter(fits));
        let best = images().filter(|image| !of(image).is_empty()).map(rank).min();
        images().filter(|image| Some(rank(image)) == best).flat_map(of).collect()
    }

    pub fn length_at(&self, Definition { address, size, .. }: Definition) -> u64 {
        let Symbolic { offset, length, .. } = self.symbol;
        match self.is_on_code() || length.is_some() {
            true => self.attr.config2,
            false => watched_length(address.wrapping_add(offset), size.saturating_sub(offset)),
        }
    }

    /// How the event differs from one on a single, whole symbol.
    pub fn findings(&self, definitions: &[Definition]) -> Vec<Finding> {
        let (name, symbol, mut findings) = (&self.name, &self.symbol, Vec::new());
        if definitions.len() > 1 {
            let message = format!("{name} covers all {} symbols of that name", definitions.len());
            let remedy =
                "sort by dso,sym to tell them apart, or give one's address or mangled name";
            findings.push(Finding::new(Kind::AmbiguousSymbol, message).remedy(remedy));
        }
        let means_all = !self.is_on_code() && symbol.length.is_none() && symbol.offset == 0;
        if let Some(&first) =
            definitions.first().filter(|it| means_all && self.length_at(**it) < it.size)
        {
            let (length, size) = (self.length_at(first), first.size);
            let message = format!("{name} watches only the first {length} of {size} bytes");
            let remedy = format!("choose a part, as in mem:{}+OFFSET/8", symbol.name);
            findings.push(Finding::new(Kind::PartlyWatched, message).remedy(remedy));
        }
        findings
    }
}

/// The most that one debug register covers of `size` bytes.
fn watched_length(address: u64, size: u64) -> u64 {
    let fits = |&length: &u64| length <= size && address.is_multiple_of(length);
    [8, 4, 2].into_iter().find(fits).unwrap_or(1)
}
