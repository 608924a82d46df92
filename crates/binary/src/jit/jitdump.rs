//! The jitdump format: a header, then records that each have a kind, a size and a time.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{EndianSlice, Reader, RunTimeEndian};

use super::{Body, JitCode, Load};
use crate::{Machine, SourceLine};

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;
const RECORD_HEADER: usize = 16;
/// The times are readings of the CPU's cycle counter, not of a clock that samples use.
const ARCH_TIMESTAMP: u64 = 1;
/// V8 adds the size of an ELF header to the addresses of its lines, to suit `perf inject`.
const V8_LINE_SHIFT: u64 = 0x40;
/// What V8 writes into the header's unused field.
const V8_MARK: u32 = 0xdead_beef;

type Input<'a> = EndianSlice<'a, RunTimeEndian>;

struct Parser<'a> {
    line_shift: u64,
    loads: Vec<Load<'a>>,
    /// The latest load of each function, by the number that the compiler gave it.
    numbered: HashMap<u64, usize>,
    /// Lines come before the code that they describe, and name it by its address.
    pending_lines: HashMap<u64, Input<'a>>,
    /// The `.eh_frame` of the next load.
    pending_tables: &'a [u8],
    file_names: HashMap<&'a [u8], Arc<str>>,
}

/// Reads every whole record: the writer may have been killed, or may still be running.
pub(crate) fn parse_jitdump(file: &[u8]) -> Option<JitCode> {
    let endian = match file.first_chunk()? {
        b"DTiJ" => RunTimeEndian::Little,
        b"JiTD" => RunTimeEndian::Big,
        _ => return None,
    };
    let mut header = Input::new(file.get(8..)?, endian);
    let [size, machine, unused, _pid] = [(); 4].map(|()| header.read_u32().ok());
    let [_time, flags] = [(); 2].map(|()| header.read_u64().ok());
    let has_clock = flags? & ARCH_TIMESTAMP == 0;
    let mut parser = Parser {
        line_shift: if unused? == V8_MARK { V8_LINE_SHIFT } else { 0 },
        loads: Vec::new(),
        numbered: HashMap::default(),
        pending_lines: HashMap::default(),
        pending_tables: &[],
        file_names: HashMap::default(),
    };
    let mut rest = Input::new(file.get(size? as usize..)?, endian);
    while let Some((kind, time, body)) = next_record(&mut rest) {
        let time = if has_clock { time } else { 0 };
        // A malformed record is skipped: its size still leads to the next.
        let _ = match kind {
            CODE_LOAD => parser.load(time, body),
            CODE_MOVE => parser.relocate(time, body),
            DEBUG_INFO => parser.keep_lines(body),
            UNWINDING_INFO => parser.keep_tables(body),
            _ => Ok(()),
        };
    }
    let machine = Machine::from_code(object::elf::Machine(machine?.try_into().unwrap_or(0)));
    Some(JitCode::new(parser.loads, Some(machine)))
}

fn next_record<'a>(rest: &mut Input<'a>) -> Option<(u32, u64, Input<'a>)> {
    let (kind, size, time) = (rest.read_u32().ok()?, rest.read_u32().ok()?, rest.read_u64().ok()?);
    Some((kind, time, rest.split((size as usize).checked_sub(RECORD_HEADER)?).ok()?))
}

/// The fields after the pid, the tid and an address that nothing uses.
fn code_fields<const N: usize>(body: &mut Input<'_>) -> gimli::Result<[u64; N]> {
    body.skip(16)?;
    let mut fields = [0; N];
    for field in &mut fields {
        *field = body.read_u64()?;
    }
    Ok(fields)
}

impl<'a> Parser<'a> {
    fn load(&mut self, time: u64, mut body: Input<'a>) -> gimli::Result<()> {
        let [start, size, number] = code_fields(&mut body)?;
        let name = body.read_null_terminated_slice()?.slice();
        let lines = self.pending_lines.remove(&start).and_then(|table| {
            let code = start..=start.checked_add(size)?;
            self.lines(table, &code, None)
                .or_else(|| self.lines(table, &code, Some(script_in(name)?)))
        });
        let lines = lines.unwrap_or_default();
        let code = usize::try_from(size).ok().and_then(|size| body.slice().get(..size));
        let unwind_tables = std::mem::take(&mut self.pending_tables).to_vec();
        let body = code.map(|code| Arc::new(Body { code: code.to_vec(), lines, unwind_tables }));
        self.numbered.insert(number, self.loads.len());
        self.loads.push(Load { time, start, size, name, body });
        Ok(())
    }

    fn relocate(&mut self, time: u64, mut body: Input<'a>) -> gimli::Result<()> {
        let [_old_start, start, _size, number] = code_fields(&mut body)?;
        if let Some(&index) = self.numbered.get(&number) {
            // A copy of the name for each move would let a small file fill the memory.
            let Load { size, name, body, .. } = self.loads[index].clone();
            self.loads.push(Load { time, start, size, name: &name[..name.len().min(1024)], body });
        }
        Ok(())
    }

    /// The record holds `.eh_frame` and then its index, which one function does not need.
    fn keep_tables(&mut self, mut body: Input<'a>) -> gimli::Result<()> {
        let (size, index_size, _mapped_size) =
            (body.read_u64()?, body.read_u64()?, body.read_u64()?);
        self.pending_tables = body.split(size.saturating_sub(index_size) as usize)?.slice();
        Ok(())
    }

    fn keep_lines(&mut self, mut body: Input<'a>) -> gimli::Result<()> {
        self.pending_lines.insert(body.read_u64()?, body);
        Ok(())
    }

    /// `None` unless every entry makes sense.
    ///
    /// Node.js 20 often writes junk of the right length in place of each file name. `script` is
    /// what should have been there.
    fn lines(
        &mut self,
        mut table: Input<'a>,
        code: &RangeInclusive<u64>,
        script: Option<&'a [u8]>,
    ) -> Option<Vec<(u64, SourceLine)>> {
        let mut lines: Vec<(u64, SourceLine)> = Vec::new();
        for _ in 0..table.read_u64().ok()? {
            let address = table
                .read_u64()
                .ok()?
                .checked_sub(self.line_shift)
                .filter(|it| code.contains(it))?;
            let (line, discriminator) = (table.read_u32().ok()?, table.read_u32().ok()?);
            let name = match script {
                Some(script) => table.skip(script.len() + 1).ok().and(Some(script))?,
                None => table.read_null_terminated_slice().ok()?.slice(),
            };
            let file = match (name, lines.last()) {
                (b"\xff", Some((_, previous))) => previous.file.clone(),
                _ => {
                    let is_sane =
                        |text: &&str| !text.is_empty() && !text.contains(char::is_control);
                    let text = str::from_utf8(name).ok().filter(is_sane)?;
                    self.file_names.entry(name).or_insert_with(|| text.into()).clone()
                }
            };
            lines.push((address - code.start(), SourceLine { file, line, discriminator }));
        }
        lines.sort_by_key(|(offset, _)| *offset);
        // Only padding may be left.
        (table.len() < 8).then_some(lines)
    }
}

/// The path in a name of V8's such as `JS:*work /app/main.js:12:5`.
fn script_in(name: &[u8]) -> Option<&[u8]> {
    let after_function = &name[memchr::memchr(b' ', name)? + 1..];
    after_function.rsplitn(3, |&byte| byte == b':').nth(2)
}
