//! Reading the inputs, and what was mapped where, which a PEBS buffer does not say.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use object::{Object, ObjectKind, ObjectSegment, ReadCache};
use skidless_binary::build_id_of;
use skidless_engine::STANDARD_INPUT;
use skidless_perfdata::{FileIdentity, Misc, Mmap};

const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;
const SHARED: u32 = 1;
const PRIVATE: u32 = 2;
const PAGE: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum MapError {
    #[error("cannot read {path:?}; check the path")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{0:?} is not a linked ELF program or library; give the file that was loaded")]
    NotLoadable(PathBuf),
    #[error("{0:?} can be loaded anywhere; say where it began, as in FILE@0x555555554000")]
    NoAddress(PathBuf),
    #[error("{0:?} does not fit at that address; check it")]
    DoesNotFit(PathBuf),
    #[error("line {line} of {path:?} is not as in /proc/PID/maps; give a plain copy of that file")]
    BadLine { path: PathBuf, line: usize },
}

#[derive(Clone, Debug)]
pub struct Region {
    pub(super) addresses: Range<u64>,
    file_offset: u64,
    protection: u32,
    flags: u32,
    pub(super) path: Vec<u8>,
    pub(super) build_id: Option<Vec<u8>>,
}

impl Region {
    pub(super) fn record(&self, pid: i32) -> (Misc, Mmap<'_>) {
        let mmap = Mmap {
            pid,
            tid: pid,
            start: self.addresses.start,
            len: self.addresses.end - self.addresses.start,
            file_offset: self.file_offset,
            identity: FileIdentity::Inode { major: 0, minor: 0, inode: 0, generation: 0 },
            protection: self.protection,
            flags: self.flags,
            path: &self.path,
        };
        let is_code = self.protection & EXECUTE != 0;
        (if is_code { Misc::USER } else { Misc::USER | Misc::MMAP_DATA }, mmap)
    }
}

/// The whole of a file or a pipe, which `-` makes standard input.
pub fn read_input(path: &Path) -> io::Result<Vec<u8>> {
    let path = if path == Path::new(STANDARD_INPUT) { Path::new("/dev/stdin") } else { path };
    // A device may never end.
    if path.metadata()?.file_type().is_char_device() {
        return Err(io::Error::other("it is a device or a terminal"));
    }
    std::fs::read(path)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> MapError {
    |source| MapError::Unreadable { path: path.into(), source }
}

/// The segments of an ELF file whose first page was at `base`, or else where it was linked.
pub fn regions_of_binary(path: &Path, base: Option<u64>) -> Result<Vec<Region>, MapError> {
    let path = path.canonicalize().map_err(unreadable(path))?;
    let not_loadable = || MapError::NotLoadable(path.clone());
    let file = path.is_file().then(|| File::open(&path)).ok_or_else(not_loadable)?;
    let contents = ReadCache::new(file.map_err(unreadable(&path))?);
    let elf = object::File::parse(&contents).map_err(|_| not_loadable())?;
    let lowest =
        elf.segments().map(|it| it.address()).min().ok_or_else(not_loadable)? / PAGE * PAGE;
    let base = base.or((elf.kind() != ObjectKind::Dynamic).then_some(lowest));
    let base = base.ok_or_else(|| MapError::NoAddress(path.clone()))?;
    let regions = elf.segments().map(|segment| {
        let start = base.checked_add(segment.address() - lowest)?;
        let may = segment.permissions();
        let protection =
            [(may.readable(), READ), (may.writable(), WRITE), (may.executable(), EXECUTE)];
        Some(Region {
            addresses: start..start.checked_add(segment.size())?,
            file_offset: segment.file_range().0,
            protection: protection.iter().filter(|(has, _)| *has).map(|(_, bit)| bit).sum(),
            flags: PRIVATE,
            path: path.clone().into_os_string().into_vec(),
            build_id: build_id_of(&path),
        })
    });
    regions.collect::<Option<_>>().ok_or(MapError::DoesNotFit(path.clone()))
}

/// From a copy of `/proc/PID/maps`.
pub fn regions_of_maps(path: &Path) -> Result<Vec<Region>, MapError> {
    let text = read_input(path).map_err(unreadable(path))?;
    let lines = (1..).zip(text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
    let region = |(line, text)| parse(text).ok_or(MapError::BadLine { path: path.into(), line });
    lines.filter(|(_, text)| !text.is_empty()).map(region).collect()
}

fn parse(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let (range, permissions, offset, _device, _inode) =
        (field()?, field()?, field()?, field()?, field()?);
    let (start, end) = range.split_once('-')?;
    let [start, end, file_offset] = [start, end, offset].map(|it| u64::from_str_radix(it, 16).ok());
    let path = fields.next().map_or(&b"//anon"[..], <[u8]>::trim_ascii);
    let protection = [('r', READ), ('w', WRITE), ('x', EXECUTE)].into_iter();
    Some(Region {
        addresses: Some(start?..end?).filter(|range| !range.is_empty())?,
        file_offset: file_offset?,
        protection: protection.filter(|it| permissions.contains(it.0)).map(|it| it.1).sum(),
        flags: if permissions.contains('s') { SHARED } else { PRIVATE },
        build_id: path
            .starts_with(b"/")
            .then(|| build_id_of(OsStr::from_bytes(path).as_ref()))
            .flatten(),
        path: path.into(),
    })
}
