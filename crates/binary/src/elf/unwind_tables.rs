//! Finding the row of `.eh_frame` or `.debug_frame` that covers an address.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice, LittleEndian,
    UnwindExpression, UnwindSection, UnwindTableRow, Vendor,
};
use object::elf::{FileHeader64, PT_GNU_EH_FRAME};
use object::read::elf::{FileHeader, ProgramHeader};

use super::{ElfFile, Machine, Section};
use crate::ElfAddress;

pub(crate) type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub(crate) type Context = gimli::UnwindContext<usize>;
type Entry<'a> = gimli::FrameDescriptionEntry<Reader<'a>>;

/// The indexes over one binary's call frame information, which are built on first use.
#[derive(Default)]
pub(crate) struct UnwindTables {
    /// Only for a binary without the linker's own index, `.eh_frame_hdr`.
    eh_frame: OnceLock<Index>,
    debug_frame: OnceLock<Index>,
}

/// The first address and the offset of each entry, sorted.
struct Index(Vec<(u64, usize)>);

pub(crate) struct Row<'a> {
    pub rules: &'a UnwindTableRow<usize>,
    pub return_column: gimli::Register,
    pub is_signal: bool,
    pub encoding: Encoding,
    section: &'a [u8],
}

impl<'a> Row<'a> {
    pub fn bytecode(&self, expression: &UnwindExpression<usize>) -> Option<Reader<'a>> {
        let bytes = self.section.get(expression.offset..)?.get(..expression.length)?;
        Some(Reader::new(bytes, LittleEndian))
    }
}

/// The entry for one function, with the section that holds it.
pub(crate) struct Function<'a> {
    entry: Entry<'a>,
    table: AnyTable<'a>,
}

enum AnyTable<'a> {
    Eh(Table<'a, EhFrame<Reader<'a>>>),
    Debug(Table<'a, DebugFrame<Reader<'a>>>),
}

impl<'a> Function<'a> {
    /// The first entry of an `.eh_frame` of generated code. Compilers disagree on what its addresses
    /// are relative to, so only distances from its start mean anything.
    pub fn generated(bytes: &'a [u8]) -> Option<Self> {
        let contents = Section { address: ElfAddress(1 << 40), bytes };
        let mut table = Table::new(EhFrame::new(bytes, LittleEndian), contents);
        table.section.set_address_size(8);
        let &(start, offset) = table.index().0.first()?;
        Some(Self { entry: table.entry(offset, ElfAddress(start))?, table: AnyTable::Eh(table) })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.entry.initial_address()..self.entry.end_address()
    }

    pub fn row(&self, address: ElfAddress, context: &'a mut Context) -> gimli::Result<Row<'a>> {
        match &self.table {
            AnyTable::Eh(table) => table.row(&self.entry, address, context),
            AnyTable::Debug(table) => table.row(&self.entry, address, context),
        }
    }

    /// The start of each row, with the register and the offset that give its frame address.
    pub fn frame_addresses(&self) -> Vec<(u64, Option<(u16, i64)>)> {
        match &self.table {
            AnyTable::Eh(table) => table.frame_addresses(&self.entry),
            AnyTable::Debug(table) => table.frame_addresses(&self.entry),
        }
    }
}

impl UnwindTables {
    /// `debug_frame` is called only if `.eh_frame` lacks the address, as it may start a download.
    pub fn function_at<'a>(
        &self,
        file: &'a ElfFile,
        debug_frame: impl FnOnce() -> Option<Section<'a>>,
        address: ElfAddress,
    ) -> Option<Function<'a>> {
        let vendor = if file.machine == Machine::Arm64 { Vendor::AArch64 } else { Vendor::Default };
        if let Some((header, frames)) = eh_frame_sections(file) {
            let mut table = Table::new(EhFrame::new(frames.bytes, LittleEndian), frames);
            table.section.set_address_size(address_size(file));
            table.section.set_vendor(vendor);
            let searched = header.and_then(|header| table.search(file, header, address));
            let offset = searched.or_else(|| table.look_up(&self.eh_frame, address));
            if let Some(entry) = offset.and_then(|offset| table.entry(offset, address)) {
                return Some(Function { entry, table: AnyTable::Eh(table) });
            }
        }
        let frames = debug_frame()?;
        let mut table = Table::new(DebugFrame::new(frames.bytes, LittleEndian), frames);
        table.section.set_address_size(address_size(file));
        table.section.set_vendor(vendor);
        let entry = table.entry(table.look_up(&self.debug_frame, address)?, address)?;
        Some(Function { entry, table: AnyTable::Debug(table) })
    }
}

fn address_size(file: &ElfFile) -> u8 {
    if file.is_64_bit { 8 } else { 4 }
}

fn eh_frame_sections(file: &ElfFile) -> Option<(Option<Section<'_>>, Section<'_>)> {
    if let Some(frames) = file.section(".eh_frame") {
        return Some((file.section(".eh_frame_hdr"), frames));
    }
    // Without section headers, go the way that exceptions do at run time.
    let from = |address: u64| {
        let mut rests = file.segments.iter().filter_map(|segment| {
            segment.file_size.checked_sub(address.checked_sub(segment.address)?)
        });
        let bytes = file.loaded_bytes(address, rests.find(|&rest| rest > 0)?)?;
        Some(Section { address: ElfAddress(address), bytes })
    };
    let elf = FileHeader64::<object::Endianness>::parse(&file.bytes).ok()?;
    let programs = elf.program_headers(file.endian, &file.bytes).ok()?;
    let program = programs.iter().find(|it| it.p_type(file.endian) == PT_GNU_EH_FRAME)?;
    let header = from(program.p_vaddr(file.endian))?;
    Some((Some(header), from(parse_header(file, header)?.0.eh_frame_ptr().direct().ok()?)?))
}

fn parse_header<'a>(
    file: &ElfFile,
    header: Section<'a>,
) -> Option<(gimli::ParsedEhFrameHdr<Reader<'a>>, BaseAddresses)> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address.0);
    Some((
        EhFrameHdr::new(header.bytes, LittleEndian).parse(&bases, address_size(file)).ok()?,
        bases,
    ))
}

struct Table<'a, S> {
    section: S,
    contents: Section<'a>,
    bases: BaseAddresses,
}

impl<'a, S: UnwindSection<Reader<'a>>> Table<'a, S> {
    fn new(section: S, contents: Section<'a>) -> Self {
        Self { section, contents, bases: BaseAddresses::default().set_eh_frame(contents.address.0) }
    }

    /// The offset of the only entry that can cover `address`, by the linker's index.
    fn search(&self, file: &ElfFile, header: Section<'_>, address: ElfAddress) -> Option<usize> {
        let (header, bases) = parse_header(file, header)?;
        let entry = header.table()?.lookup(address.0, &bases).ok()?.direct().ok()?;
        entry.checked_sub(self.contents.address.0)?.try_into().ok()
    }

    /// The same by an index of our own.
    fn look_up(&self, index: &OnceLock<Index>, address: ElfAddress) -> Option<usize> {
        let Index(entries) = index.get_or_init(|| self.index());
        let after = entries.partition_point(|&(start, _)| start <= address.0);
        Some(entries[after.checked_sub(1)?].1)
    }

    fn index(&self) -> Index {
        let (mut entries, mut index) = (self.section.entries(&self.bases), Vec::new());
        while let Ok(Some(entry)) = entries.next() {
            // The entries of functions that the linker discarded stay behind, at address 0.
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(S::cie_from_offset)
                && entry.initial_address() != 0
                && entry.len() != 0
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        Index(index)
    }

    fn entry(&self, offset: usize, address: ElfAddress) -> Option<Entry<'a>> {
        let entry = self.section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset);
        entry.ok().filter(|entry| entry.contains(address.0))
    }

    fn frame_addresses(&self, entry: &Entry<'a>) -> Vec<(u64, Option<(u16, i64)>)> {
        let (mut context, mut all) = (Context::new(), Vec::new());
        let Ok(mut rows) = entry.rows(&self.section, &self.bases, &mut context) else { return all };
        while let Ok(Some(row)) = rows.next_row() {
            let rule = match *row.cfa() {
                gimli::CfaRule::RegisterAndOffset { register, offset } => {
                    Some((register.0, offset))
                }
                gimli::CfaRule::Expression(_) => None,
            };
            all.push((row.start_address(), rule));
        }
        all
    }

    fn row(
        &self,
        entry: &Entry<'a>,
        address: ElfAddress,
        context: &'a mut Context,
    ) -> gimli::Result<Row<'a>> {
        Ok(Row {
            rules: entry.unwind_info_for_address(&self.section, &self.bases, context, address.0)?,
            return_column: entry.cie().return_address_register(),
            is_signal: entry.is_signal_trampoline(),
            encoding: entry.cie().encoding(),
            section: self.contents.bytes,
        })
    }
}
