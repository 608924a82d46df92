//! Finding the row of `.eh_frame` or `.debug_frame` that covers an address.

use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice, LittleEndian,
    UnwindExpression, UnwindSection, UnwindTableRow, Vendor,
};
use object::elf::{FileHeader64, PT_GNU_EH_FRAME};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::{Binary, ElfAddress, Machine, Section};

pub(super) type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub(super) type Context = gimli::UnwindContext<usize>;
type Entry<'a> = gimli::FrameDescriptionEntry<Reader<'a>>;

const ADDRESS_SIZE: u8 = 8;

/// The indexes over one binary's call frame information. Keep one beside each [`Binary`]: it
/// starts empty, is filled on demand, and can be shared between threads.
#[derive(Debug, Default)]
pub struct UnwindTables {
    /// Only for a binary without the linker's own index, `.eh_frame_hdr`.
    eh_frame: OnceLock<Index>,
    debug_frame: OnceLock<Index>,
}

/// The first address and the offset of each entry, sorted.
#[derive(Debug)]
struct Index(Vec<(u64, usize)>);

pub(super) struct Row<'a> {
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

impl UnwindTables {
    /// `None` if no entry covers `address`.
    pub(super) fn row<'a>(
        &self,
        binary: &'a Binary,
        address: ElfAddress,
        context: &'a mut Context,
    ) -> Option<gimli::Result<Row<'a>>> {
        let is_arm64 = binary.machine() == Some(Machine::Arm64);
        let vendor = if is_arm64 { Vendor::AArch64 } else { Vendor::Default };
        if let Some((header, frames)) = eh_frame_sections(binary) {
            let mut table = Table::new(EhFrame::new(frames.bytes, LittleEndian), frames);
            table.section.set_address_size(ADDRESS_SIZE);
            table.section.set_vendor(vendor);
            let searched = header.and_then(|header| table.search(header, address));
            let offset = searched.or_else(|| table.look_up(&self.eh_frame, address));
            if let Some(entry) = offset.and_then(|offset| table.entry(offset, address)) {
                return Some(table.row(&entry, address, context));
            }
        }
        let frames = binary.section(".debug_frame")?;
        let mut table = Table::new(DebugFrame::new(frames.bytes, LittleEndian), frames);
        table.section.set_address_size(ADDRESS_SIZE);
        table.section.set_vendor(vendor);
        let entry = table.entry(table.look_up(&self.debug_frame, address)?, address)?;
        Some(table.row(&entry, address, context))
    }
}

fn eh_frame_sections(binary: &Binary) -> Option<(Option<Section<'_>>, Section<'_>)> {
    let file = &binary.image()?.file;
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
    let elf = FileHeader64::<object::Endianness>::parse(&*file.bytes).ok()?;
    let programs = elf.program_headers(file.endian, &*file.bytes).ok()?;
    let program = programs.iter().find(|it| it.p_type(file.endian) == PT_GNU_EH_FRAME)?;
    let header = from(program.p_vaddr(file.endian))?;
    Some((Some(header), from(parse_header(header)?.0.eh_frame_ptr().direct().ok()?)?))
}

fn parse_header(
    header: Section<'_>,
) -> Option<(gimli::ParsedEhFrameHdr<Reader<'_>>, BaseAddresses)> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.address.0);
    Some((EhFrameHdr::new(header.bytes, LittleEndian).parse(&bases, ADDRESS_SIZE).ok()?, bases))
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
    fn search(&self, header: Section<'_>, address: ElfAddress) -> Option<usize> {
        let (header, bases) = parse_header(header)?;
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
