//! As much of `.eh_frame` as it takes to leave a frame at a call (DWARF 5, section 6.4, and the Linux
//! Standard Base, "Exception Frames"). The library is built without Cargo, so it cannot use gimli.

const IS_X86: bool = cfg!(target_arch = "x86_64");
const STACK_POINTER: u64 = if IS_X86 { 7 } else { 31 };
const FRAME_POINTER: u64 = if IS_X86 { 6 } else { 29 };
/// The encoding of the sorted table that every linker writes: 32 bits from the header's start.
const TABLE_ENCODING: u8 = 0x3b;

/// What the frame address is based on. Zero is for a frame that cannot be left.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Base(u8);

impl Base {
    pub const STACK_POINTER: Self = Self(1);
    pub const FRAME_POINTER: Self = Self(2);
    pub const ROOT: Self = Self(3);
}

/// It fits a word, and all distances are in words.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Rule {
    size_low: u16,
    size_high: u8,
    pub base: Base,
    /// How far below the frame address these are saved. Zero for a frame pointer that is unchanged.
    pub return_address: u16,
    pub frame_pointer: u16,
}

impl Rule {
    /// The bytes from the base to the frame address.
    #[inline(always)]
    pub fn size(self) -> usize {
        8 * (usize::from(self.size_high) << 16 | usize::from(self.size_low))
    }
}

#[derive(Clone, Copy, Default)]
enum Saved {
    #[default]
    Unchanged,
    Undefined,
    At(i64),
    Elsewhere,
}

#[derive(Clone, Copy, Default)]
struct Row {
    /// `None` for an expression.
    register: Option<u64>,
    offset: i64,
    /// The return address and the frame pointer.
    saved: [Saved; 2],
}

/// Reads tables that the loader has mapped, and trusts them as the C++ runtime does.
struct Reader(usize);

impl Reader {
    unsafe fn read<T>(&mut self) -> T {
        self.0 += size_of::<T>();
        ((self.0 - size_of::<T>()) as *const T).read_unaligned()
    }

    /// The value of a LEB128 number, and how many bits it has.
    unsafe fn bits(&mut self) -> (u64, u32) {
        let (mut value, mut count) = (0, 0);
        loop {
            let byte = self.read::<u8>();
            (value, count) = (value | u64::from(byte & 0x7f).wrapping_shl(count), count + 7);
            if byte < 0x80 {
                return (value, count);
            }
        }
    }

    unsafe fn unsigned(&mut self) -> u64 {
        self.bits().0
    }

    unsafe fn signed(&mut self) -> i64 {
        let (value, count) = self.bits();
        let unused = 64u32.saturating_sub(count);
        (value << unused) as i64 >> unused
    }

    unsafe fn skip_block(&mut self) {
        let size = self.unsigned();
        self.0 += size as usize;
    }

    /// A pointer's bits, without regard to what it is relative to.
    unsafe fn encoded(&mut self, encoding: u8) -> Option<usize> {
        match encoding & 7 {
            0 | 4 => Some(self.read::<usize>()),
            3 => Some(self.read::<u32>() as usize),
            _ => None,
        }
    }

    /// Reads an entry's length, and gives its end.
    unsafe fn end(&mut self) -> Option<usize> {
        let size = self.read::<u32>();
        (size != u32::MAX).then_some(self.0 + size as usize)
    }
}

/// A common information entry.
struct Common {
    code_factor: u64,
    data_factor: i64,
    return_column: u64,
    encoding: u8,
    has_data: bool,
    initial: Row,
}

impl Common {
    unsafe fn read(mut reader: Reader) -> Option<Self> {
        let end = reader.end()?;
        let (_id, version) = (reader.read::<u32>(), reader.read::<u8>());
        let letters = core::ffi::CStr::from_ptr(reader.0 as *const _).to_bytes();
        reader.0 += letters.len() + 1;
        let mut common = Self {
            code_factor: reader.unsigned(),
            data_factor: reader.signed(),
            return_column: if version == 1 {
                reader.read::<u8>().into()
            } else {
                reader.unsigned()
            },
            encoding: 0,
            has_data: !letters.is_empty(),
            initial: Row::default(),
        };
        if common.has_data {
            let mut data = Reader(reader.0);
            reader.skip_block();
            data.unsigned();
            for letter in letters.strip_prefix(b"z")? {
                match letter {
                    b'R' => common.encoding = data.read(),
                    b'L' => _ = data.read::<u8>(),
                    b'P' => {
                        let encoding = data.read();
                        data.encoded(encoding)?;
                    }
                    b'B' | b'G' => {}
                    // Such as a signal's frame.
                    _ => return None,
                }
            }
        }
        common.initial = common.run(reader, end, u64::MAX)?;
        Some(common)
    }

    /// The row for the instruction that is `target` bytes into the function.
    unsafe fn run(&self, mut reader: Reader, end: usize, target: u64) -> Option<Row> {
        let (mut row, mut location) = (self.initial, 0);
        let (mut remembered, mut depth) = ([row; 4], 0);
        let column =
            |register| [self.return_column, FRAME_POINTER].iter().position(|&it| it == register);
        let set = |row: &mut Row, register, saved: Option<Saved>| {
            if let Some(column) = column(register) {
                row.saved[column] = saved.unwrap_or(self.initial.saved[column]);
            }
        };
        let at = |offset: i64| Some(Saved::At(offset.wrapping_mul(self.data_factor)));
        while reader.0 < end && location <= target {
            let code = reader.read::<u8>();
            let low = u64::from(code & 0x3f);
            match code {
                // Advance the location.
                0x40..0x80 => location += low * self.code_factor,
                0x02 => location += u64::from(reader.read::<u8>()) * self.code_factor,
                0x03 => location += u64::from(reader.read::<u16>()) * self.code_factor,
                0x04 => location += u64::from(reader.read::<u32>()) * self.code_factor,
                // Say where a register is. `None` restores the initial rule.
                0x80..0xc0 => set(&mut row, low, at(reader.unsigned() as i64)),
                0x05 => set(&mut row, reader.unsigned(), at(reader.unsigned() as i64)),
                0x11 => set(&mut row, reader.unsigned(), at(reader.signed())),
                0xc0.. => set(&mut row, low, None),
                0x06 => set(&mut row, reader.unsigned(), None),
                0x07 => set(&mut row, reader.unsigned(), Some(Saved::Undefined)),
                0x08 => set(&mut row, reader.unsigned(), Some(Saved::Unchanged)),
                0x09 | 0x14 | 0x15 => {
                    set(&mut row, reader.unsigned(), Some(Saved::Elsewhere));
                    reader.unsigned();
                }
                0x10 | 0x16 => {
                    set(&mut row, reader.unsigned(), Some(Saved::Elsewhere));
                    reader.skip_block();
                }
                // Remember and restore the row.
                0x0a => (*remembered.get_mut(depth)?, depth) = (row, depth + 1),
                0x0b => (row, depth) = (*remembered.get(depth.checked_sub(1)?)?, depth - 1),
                // Define the frame address.
                0x0c => {
                    (row.register, row.offset) = (Some(reader.unsigned()), reader.unsigned() as i64)
                }
                0x0d => row.register = Some(reader.unsigned()),
                0x0e => row.offset = reader.unsigned() as i64,
                0x0f => {
                    row.register = None;
                    reader.skip_block();
                }
                // Padding, arm64's signing of the return address, and the size of pushed arguments.
                0x00 | 0x2d => {}
                0x2e => _ = reader.unsigned(),
                _ => return None,
            }
        }
        Some(row)
    }
}

/// The rule at `address`, from the `.eh_frame_hdr` at `header`.
pub unsafe fn rule(header: usize, address: usize) -> Option<Rule> {
    let mut reader = Reader(header);
    let [1, of_pointer, of_count, TABLE_ENCODING] = reader.read::<[u8; 4]>() else { return None };
    reader.encoded(of_pointer)?;
    let count = reader.encoded(of_count)?;
    let table = core::slice::from_raw_parts(reader.0 as *const [i32; 2], count);
    let absolute = |offset: i32| header.wrapping_add_signed(offset as isize);
    let place = table.partition_point(|it| absolute(it[0]) <= address).checked_sub(1)?;
    let [start, entry] = table.get(place)?.map(absolute);

    let mut reader = Reader(entry);
    let end = reader.end()?;
    let common = Common::read(Reader(reader.0 - reader.read::<u32>() as usize))?;
    reader.encoded(common.encoding)?;
    (address - start < reader.encoded(common.encoding)?).then_some(())?;
    if common.has_data {
        reader.skip_block();
    }
    let row = common.run(reader, end, (address - start) as u64)?;

    let words_below = |offset: i64| u16::try_from(offset / -8).ok().filter(|&it| it != 0);
    let return_address = match row.saved[0] {
        Saved::Undefined => return Some(Rule { base: Base::ROOT, ..Rule::default() }),
        Saved::At(offset) => words_below(offset)?,
        _ => return None,
    };
    let frame_pointer = match row.saved[1] {
        Saved::Unchanged => 0,
        Saved::At(offset) => words_below(offset)?,
        _ => return None,
    };
    let base = match row.register? {
        STACK_POINTER => Base::STACK_POINTER,
        FRAME_POINTER => Base::FRAME_POINTER,
        _ => return None,
    };
    let (size_low, size_high) =
        ((row.offset / 8) as u16, u8::try_from((row.offset / 8) >> 16).ok()?);
    Some(Rule { size_low, size_high, base, return_address, frame_pointer })
}
