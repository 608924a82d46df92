//! What a data address belongs to.
//!
//! File offsets cannot say: `.bss` has none, and is mapped as anonymous memory. So an address is
//! taken back to the one that the linker assigned, by how far its binary was moved when loaded.

use foldhash::HashMap;
use skidless_binary::{ElfAddress, Position, SymbolKind};

use crate::{BinaryId, BinaryKind, Key, Mapping, Resolver, Sample, Site};

/// More mappings than one binary has.
const MOST_MAPPINGS: usize = 16;

/// A binary, and how far above its linked addresses it lay.
#[derive(Clone, Copy)]
struct Loaded {
    binary: BinaryId,
    bias: u64,
}

/// The binary that each mapping is of or follows. By the address of the [`Mapping`], which stays
/// put for as long as the profile is open, and by process, since a fork shares its parent's.
#[derive(Default)]
struct LoadedByMapping(HashMap<(usize, Option<i32>), Option<Loaded>>);

impl Resolver<'_> {
    pub(super) fn find_holder(&mut self, sample: &Sample<'_>, address: u64) -> Option<BinaryId> {
        match self.mapping(sample, address) {
            Some(mapping) if !self.is_anonymous(mapping) => Some(mapping.binary),
            mapping => {
                let owner = self.static_data(sample, mapping, address).map(|(binary, _)| binary);
                owner.or(mapping.map(|it| it.binary))
            }
        }
    }

    pub(super) fn find_variable(&mut self, sample: &Sample<'_>, address: u64) -> Key {
        let mapping = self.mapping(sample, address);
        let named = self.static_data(sample, mapping, address).and_then(|(id, linked)| {
            let binary = self.profile.binaries.load(id)?;
            let position = binary.position_of(linked).unwrap_or(Position(linked.0));
            let symbol = binary.symbol_at(position)?;
            // The offset of a segment that is all `.bss` can be that of other things too.
            let is_exact = binary.address_of(position).is_none_or(|it| it == linked);
            Some(match binary.symbol(symbol).kind {
                kind if kind != SymbolKind::Data && is_exact => Key::Symbol(id, symbol),
                _ => Key::Variable(id, linked),
            })
        });
        named.unwrap_or(Key::Unmapped(address))
    }

    fn is_anonymous(&self, mapping: &Mapping) -> bool {
        *self.profile.binaries.info(mapping.binary).kind() == BinaryKind::Anonymous
    }

    /// In a binary without linked addresses, the address that it gives is a position.
    fn static_data(
        &mut self,
        sample: &Sample<'_>,
        mapping: Option<&Mapping>,
        address: u64,
    ) -> Option<(BinaryId, ElfAddress)> {
        let binaries = &self.profile.binaries;
        let within = |Loaded { binary, bias }| {
            let linked = ElfAddress(address.wrapping_sub(bias));
            binaries.load(binary)?.position_of(linked).map(|_| (binary, linked))
        };
        let at = |id, position: Position| {
            let binary = binaries.load(id)?;
            let unlinked = binaries.info(id).is_in_kernel().then_some(ElfAddress(position.0));
            Some((id, binary.address_of(position).or(unlinked)?))
        };
        let frame = self.frame(sample);
        let code = frame.and_then(|it| Some((it.address, self.site(it.site?))));
        let anonymous = mapping.is_none_or(|it| self.is_anonymous(it));
        // The running code tells exactly where its own binary lies, even without `record -d`.
        let own = code
            .filter(|(_, site)| anonymous || mapping.is_some_and(|it| it.binary == site.binary));
        let by_code = own.and_then(|(ip, Site { binary: id, position, .. })| {
            match (binaries.info(id).kind(), binaries.load(id)?) {
                (BinaryKind::File, binary) => within(Loaded {
                    binary: id,
                    bias: ip.wrapping_sub(binary.address_of(position)?.0),
                }),
                (BinaryKind::Kernel { .. }, binary) => {
                    binary.symbol_at(Position(address)).and_then(|_| at(id, Position(address)))
                }
                _ => None,
            }
        });
        by_code.or_else(|| {
            let mapping = mapping?;
            let by_start = self.loaded_at(sample, mapping).and_then(within);
            by_start.or_else(|| at(mapping.binary, mapping.position_of(address)))
        })
    }

    fn loaded_at(&mut self, sample: &Sample<'_>, mapping: &Mapping) -> Option<Loaded> {
        let key = (std::ptr::from_ref(mapping).addr(), sample.task().map(|(pid, _)| pid));
        if let Some(&known) = self.cache::<LoadedByMapping>().0.get(&key) {
            return known;
        }
        let loaded = self.find_start(sample, mapping);
        self.cache::<LoadedByMapping>().0.insert(key, loaded);
        loaded
    }

    /// Walks down to the mapping of the file's first byte.
    fn find_start(&mut self, sample: &Sample<'_>, from: &Mapping) -> Option<Loaded> {
        let (binaries, is_anonymous) = (&self.profile.binaries, self.is_anonymous(from));
        let mut below = |mapping: &Mapping| self.mapping(sample, mapping.start.checked_sub(1)?);
        let mut mapping = if is_anonymous { below(from)? } else { from };
        let binary = mapping.binary;
        if *binaries.info(binary).kind() != BinaryKind::File {
            return None;
        }
        for _ in 0..MOST_MAPPINGS {
            let Some(lower) = below(mapping).filter(|it| it.binary == binary) else { break };
            mapping = lower;
        }
        if mapping.position_of(mapping.start) != Position(0) {
            return None;
        }
        let linked = binaries.load(binary)?.address_of(Position(0))?;
        let bias = mapping.start.wrapping_sub(linked.0);
        // A program with a fixed address has gaps, after which a segment can begin at offset 0 too.
        (linked.0 == 0 || bias == 0).then_some(Loaded { binary, bias })
    }
}
