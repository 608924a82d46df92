//! The files over which the DWARF of one binary is spread.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use gimli::{Dwarf, DwarfPackage, DwoId, RunTimeEndian, SectionId};
use object::Endian;

use super::{Purpose, Reader};
use crate::contents::Contents;
use crate::elf::ElfFile;
use crate::origin::Origin;

const FOR_LINES: [&str; 10] = [
    ".debug_abbrev",
    ".debug_addr",
    ".debug_aranges",
    ".debug_info",
    ".debug_line",
    ".debug_line_str",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];
const FOR_LOCATIONS: [&str; 2] = [".debug_loc", ".debug_loclists"];

type SplitFile = OnceLock<Option<(DwoId, Box<ElfFile>)>>;

pub(crate) struct DwarfFiles {
    pub(super) main: Arc<ElfFile>,
    origin: Origin,
    alt: Option<ElfFile>,
    package: OnceLock<Option<ElfFile>>,
    /// One for each unit of `main`.
    split: OnceLock<Box<[SplitFile]>>,
}

impl DwarfFiles {
    pub fn new(main: Arc<ElfFile>, origin: &Origin) -> Self {
        let alt = origin.alt_file(&main);
        Self { main, origin: origin.clone(), alt, package: OnceLock::new(), split: OnceLock::new() }
    }

    pub(super) fn jobs(&self) -> usize {
        self.origin.search.jobs
    }

    pub(super) fn dwarf(&self, purpose: Purpose) -> Dwarf<Reader<'_>> {
        let extra = if purpose == Purpose::Locations { &FOR_LOCATIONS[..] } else { &[] };
        let names = [&FOR_LINES[..], extra].concat();
        let load = |file| {
            ElfFile::unpack(file, &names, self.jobs());
            sections(file, |id| Some(id.name()).filter(|name| names.contains(name)))
        };
        let mut dwarf = load(&self.main);
        if let Some(alt) = &self.alt {
            dwarf.set_sup(load(alt));
        }
        dwarf
    }

    pub(super) fn package(&self) -> Option<DwarfPackage<Reader<'_>>> {
        let open = || self.origin.package_paths(&self.main).find_map(|it| ElfFile::open(&it).ok());
        let file = self.package.get_or_init(open).as_ref()?;
        let load = |id: SectionId| gimli::Result::Ok(section(file, id.dwo_name()));
        DwarfPackage::load(load, section(file, None)).ok()
    }

    /// The `.dwo` file of unit number `unit` out of `units`, which the compiler wrote as `path`.
    pub(super) fn split(
        &self,
        (unit, units): (usize, usize),
        id: DwoId,
        path: &Path,
    ) -> Option<Dwarf<Reader<'_>>> {
        let slots = self.split.get_or_init(|| (0..units).map(|_| OnceLock::new()).collect());
        let open = || {
            let paths = self.origin.split_paths(&self.main, path, &cached_name(id));
            let mut files = paths.iter().filter_map(|path| ElfFile::open(path).ok());
            let file = files
                .find(|file| split_unit(&sections(file, SectionId::dwo_name), id).is_some())?;
            Some((id, Box::new(file)))
        };
        let (_, file) = slots.get(unit)?.get_or_init(open).as_ref()?;
        Some(sections(file, SectionId::dwo_name))
    }

    pub fn opened(&self) -> Vec<(String, &ElfFile)> {
        let package = self.package.get().and_then(Option::as_ref);
        let shared = [("alt", self.alt.as_ref()), ("dwp", package)];
        let shared = shared.into_iter().filter_map(|(name, file)| Some((name.to_owned(), file?)));
        let split = self.split.get().into_iter().flatten().filter_map(|slot| slot.get()?.as_ref());
        shared.chain(split.map(|(id, file)| (cached_name(*id), &**file))).collect()
    }
}

/// The unit `id`. A file from another build does not have it.
pub(super) fn split_unit<'a>(
    dwarf: &Dwarf<Reader<'a>>,
    id: DwoId,
) -> Option<gimli::Unit<Reader<'a>>> {
    let headers = dwarf.units().map_while(Result::ok);
    headers.filter_map(|header| dwarf.unit(header).ok()).find(|unit| unit.dwo_id == Some(id))
}

fn cached_name(id: DwoId) -> String {
    format!("{:016x}.dwo", id.0)
}

fn sections(file: &ElfFile, name: impl Fn(SectionId) -> Option<&'static str>) -> Dwarf<Reader<'_>> {
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(section(file, name(id))));
    dwarf
}

fn section<'a>(file: &'a ElfFile, name: Option<&str>) -> Reader<'a> {
    let endian =
        if file.endian.is_big_endian() { RunTimeEndian::Big } else { RunTimeEndian::Little };
    static EMPTY: Contents = Contents::Memory(Vec::new());
    let found = name.and_then(|name| file.locate(file.entry(name)?));
    let (contents, offset, size) = found.unwrap_or((&EMPTY, 0, 0));
    Reader::new(contents, offset as usize, size as usize, endian)
}
