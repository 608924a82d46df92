//! DWARF, read one unit and one function at a time as they are asked about, from any thread.

mod entry;
mod files;
mod functions;
mod lines;
mod locations;
mod parameters;
mod reader;
mod shapes;
mod type_names;
mod types;
mod units;
mod variables;

use std::sync::Arc;

pub(crate) use self::files::DwarfFiles;
pub(crate) use self::locations::{Base, Location};
pub use self::parameters::Parameter;
use self::reader::Reader;
pub use self::shapes::TypeId;
pub(crate) use self::shapes::{Elements, Form, Member, Static, Types};
pub use self::types::ValueType;
use self::units::Units;
pub use self::variables::Variable;
use crate::elf::ElfFile;
use crate::{ElfAddress, Machine, SourceFrame, SourceLine};

/// Chains of references and nested types are followed this far, since a damaged file can loop.
const DEEPEST: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Also static data. Spares decompressing the location lists, which are large.
    Lines,
    /// Where parameters and variables are.
    Locations,
}

self_cell::self_cell! {
    pub(crate) struct DebugInfo {
        owner: Arc<DwarfFiles>,
        #[not_covariant]
        dependent: Units,
    }
}

impl DebugInfo {
    pub fn load(files: &Arc<DwarfFiles>, purpose: Purpose) -> Self {
        Self::new(files.clone(), |files| Units::new(files, purpose))
    }

    pub fn line_at(&self, address: ElfAddress) -> Option<SourceLine> {
        self.with_dependent(|_, units| units.covering(address.0)?.line_at(address.0))
    }

    pub fn frames_at(&self, address: ElfAddress) -> Vec<SourceFrame> {
        self.with_dependent(|_, units| functions::frames_at(units, address.0).unwrap_or_default())
    }

    /// `convention` is the machine whose calling convention the function is known to follow.
    pub fn parameters_at(
        &self,
        entry: ElfAddress,
        convention: Option<Machine>,
    ) -> Option<Vec<Parameter>> {
        self.with_dependent(|_, units| parameters::at_entry(units, entry.0, convention))
    }

    pub fn variable_at(&self, address: ElfAddress) -> Option<Variable> {
        self.with_dependent(|_, units| variables::variable_at(units, address.0))
    }

    pub fn with_types<T>(&self, ask: impl FnOnce(Types<'_, '_>) -> T) -> T {
        self.with_dependent(|_, units| ask(Types(units)))
    }

    /// The alt file and the split DWARF, each with its name in a build-id cache.
    pub fn companions(&self) -> Vec<(String, &ElfFile)> {
        self.with_dependent(|_, units| units.open_all_split_files());
        self.borrow_owner().opened()
    }
}
