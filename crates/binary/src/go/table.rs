//! The layout of `.gopclntab`, from Go 1.18 on. The crates for it read neither inlined calls nor
//! frame sizes.

/// The first word of the table, by the first version of Go that writes it.
const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;
/// Among a function's tables by address, and among its other data.
const INLINE_INDEX: usize = 2;
const INLINE_TREE: usize = 3;

/// The table of a 64-bit, little-endian program.
pub(super) struct Table {
    bytes: Vec<u8>,
    pub is_from_1_20: bool,
    /// The size of the smallest instruction, which is the unit of distances in code.
    quantum: u64,
    pub function_count: usize,
    /// The address that entries are relative to. Some linkers leave it 0.
    pub text: u64,
    names: usize,
    units: usize,
    files: usize,
    values: usize,
    functions: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Function<'t> {
    table: &'t Table,
    /// Where its record lies in the table.
    record: usize,
    pub start: u64,
    pub end: u64,
}

pub(super) fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

pub(super) fn u64_at(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Table {
    pub fn begins(bytes: &[u8]) -> bool {
        matches!(u32_at(bytes, 0), Some(GO_1_18 | GO_1_20))
            && matches!(bytes.get(4..8), Some([0, 0, 1 | 2 | 4, 8]))
    }

    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let word = |index: usize| u64_at(&bytes, 8 * index).filter(|_| Self::begins(&bytes));
        let offset = |index| usize::try_from(word(index)?).ok().filter(|&it| it <= bytes.len());
        let (function_count, functions) = (offset(1)?, offset(8)?);
        Some(Self {
            is_from_1_20: u32_at(&bytes, 0)? == GO_1_20,
            quantum: bytes[6].into(),
            function_count: function_count.min((bytes.len() - functions) / 8),
            text: word(3)?,
            names: offset(4)?,
            units: offset(5)?,
            files: offset(6)?,
            values: offset(7)?,
            functions,
            bytes,
        })
    }

    fn number(&self, at: usize) -> Option<usize> {
        Some(u32_at(&self.bytes, at)? as usize)
    }

    fn text_at(&self, at: usize) -> Option<&[u8]> {
        /// A damaged table could otherwise make each of its names as long as itself.
        const LONGEST: usize = 16 << 10;
        let rest = self.bytes.get(at..)?;
        Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(LONGEST)])?])
    }

    /// `None` unless a name begins there.
    pub fn name(&self, offset: usize) -> Option<&[u8]> {
        let is_start = offset == 0 || self.bytes.get(self.names + offset - 1) == Some(&0);
        self.text_at(self.names + offset).filter(|_| is_start && self.names + offset < self.units)
    }

    fn entry(&self, index: usize) -> Option<u64> {
        self.text.checked_add(self.number(self.functions + 8 * index)? as u64)
    }

    pub fn function(&self, index: usize) -> Option<Function<'_>> {
        let record = self.functions + self.number(self.functions + 8 * index + 4)?;
        Some(Function {
            table: self,
            record,
            start: self.entry(index)?,
            end: self.entry(index + 1)?,
        })
    }

    pub fn function_at(&self, address: u64) -> Option<Function<'_>> {
        let (mut low, mut high) = (0, self.function_count);
        while low < high {
            let middle = low.midpoint(high);
            if self.entry(middle)? <= address { low = middle + 1 } else { high = middle }
        }
        self.function(low.checked_sub(1)?).filter(|it| (it.start..it.end).contains(&address))
    }
}

impl<'t> Function<'t> {
    /// A word of its record.
    fn field(self, index: usize) -> Option<usize> {
        self.table.number(self.record + 4 * index)
    }

    /// How many words come before its lists of offsets.
    fn fixed_words(self) -> usize {
        10 + usize::from(self.table.is_from_1_20)
    }

    pub fn name(self) -> Option<&'t [u8]> {
        self.table.name(self.field(1)?)
    }

    /// A table by address is pairs of a change of the value, and the length of code that it holds for.
    fn value_at(self, field: usize, address: u64) -> Option<usize> {
        let offset = self.field(field).filter(|&it| it != 0)?;
        let mut pairs = gimli::EndianSlice::new(
            self.table.bytes.get(self.table.values + offset..)?,
            gimli::LittleEndian,
        );
        let mut next = || gimli::leb128::read::unsigned(&mut pairs).ok();
        let (mut value, mut end) = (-1i64, self.start);
        loop {
            let change = next().filter(|&it| it != 0 || end == self.start)?;
            value = value.wrapping_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed());
            end =
                end.checked_add(next().filter(|&it| it != 0)?.checked_mul(self.table.quantum)?)?;
            if address < end {
                return u32::try_from(value).ok().map(|it| it as usize);
            }
        }
    }

    /// How far the stack pointer has moved since the entry.
    pub fn frame_size(self, address: u64) -> Option<usize> {
        self.value_at(4, address)
    }

    /// The path and the line of the innermost call.
    pub fn line(self, address: u64) -> Option<(&'t [u8], u32)> {
        let file = self.field(8)? + self.value_at(5, address)?;
        let path = self.table.files + self.table.number(self.table.units + 4 * file)?;
        Some((self.table.text_at(path)?, self.value_at(6, address)? as u32))
    }

    /// The number, in its tree of inlined calls, of the innermost.
    pub fn inlined_at(self, address: u64) -> Option<usize> {
        (self.field(7)? > INLINE_INDEX).then_some(())?;
        self.value_at(self.fixed_words() + INLINE_INDEX, address)
    }

    /// The offset of that tree from the start of all functions' data.
    pub fn inline_tree(self) -> Option<u64> {
        let count = self.field(self.fixed_words() - 1)? >> 24;
        let offset = self.field(self.fixed_words() + self.field(7)? + INLINE_TREE)?;
        (count > INLINE_TREE && offset != u32::MAX as usize).then_some(offset as u64)
    }
}
