//! What a data address belongs to.

use skidless_binary::{ElfAddress, Position, SymbolKind};

use crate::{BinaryId, BinaryKind, Key, Mapping, Resolver, Sample};

/// A place in a file or in anonymous memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data {
    pub binary: BinaryId,
    pub position: Position,
    /// Other processes see the same bytes.
    pub is_shared: bool,
}

impl Resolver<'_> {
    /// `None` where the recording shows nothing mapped.
    pub fn data(&mut self, sample: &Sample<'_>, address: u64) -> Option<Data> {
        let Some(mapping) = self.mapping(sample, address) else {
            return self.data_of_running_binary(sample, address);
        };
        let anonymous = *self.profile.binaries.info(mapping.binary).kind() == BinaryKind::Anonymous;
        let owner = anonymous.then(|| self.owner_of_bss(sample, mapping, address)).flatten();
        let (binary, is_shared) = (mapping.binary, mapping.is_shared);
        owner.or(Some(Data { binary, position: mapping.position_of(address), is_shared }))
    }

    /// The loader puts `.bss` in anonymous memory, right after the binary's last mapping.
    fn owner_of_bss(&mut self, sample: &Sample<'_>, bss: &Mapping, address: u64) -> Option<Data> {
        let before = self.mapping(sample, bss.start.checked_sub(1)?)?;
        let (binaries, position) = (&self.profile.binaries, before.position_of(address));
        if *binaries.info(before.binary).kind() != BinaryKind::File {
            return None;
        }
        binaries.load(before.binary)?.address_of(position)?;
        Some(Data { binary: before.binary, position, is_shared: false })
    }

    /// Without `record -d` only code is mapped, which still tells where its own binary's data is.
    fn data_of_running_binary(&mut self, sample: &Sample<'_>, address: u64) -> Option<Data> {
        let frame = self.frame(sample)?;
        let site = self.site(frame.site?);
        let binary = self.profile.binaries.load(site.binary)?;
        let is_shared = self.profile.binaries.info(site.binary).is_in_kernel();
        let position = if is_shared {
            // The kernel's mapping covers only its code, and its positions are addresses.
            let is_image = site.position.0 == frame.address;
            binary.symbol_at(Position(address)).filter(|_| is_image).map(|_| Position(address))?
        } else {
            let bias = frame.address.wrapping_sub(binary.address_of(site.position)?.0);
            binary.position_of(ElfAddress(address.wrapping_sub(bias)))?
        };
        Some(Data { binary: site.binary, position, is_shared })
    }

    /// The static variable at an address, or else the address.
    pub fn variable(&mut self, sample: &Sample<'_>, address: u64) -> Key {
        let named = self.data(sample, address).and_then(|Data { binary: id, position, .. }| {
            let binary = self.profile.binaries.load(id)?;
            let symbol = binary.symbol_at(position)?;
            Some(match binary.symbol(symbol).kind {
                SymbolKind::Data => Key::Variable(id, position),
                _ => Key::Symbol(id, symbol),
            })
        });
        named.unwrap_or(Key::Unmapped(address))
    }
}
