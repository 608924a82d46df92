//! Build ids: reading, comparing and spelling them.

use std::path::{Path, PathBuf};

use object::NativeEndian;
use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, NoteIterator};

/// A recording has room for this many bytes of a build id.
const RECORDED_SIZE: usize = 20;

/// The build id in a file of bare notes, as under `/sys`.
pub(crate) fn in_notes_file(path: &Path) -> Option<Vec<u8>> {
    let notes = std::fs::read(path).ok()?;
    among(
        NoteIterator::<FileHeader64<NativeEndian>>::new(NativeEndian, 4, &notes).ok()?,
        NativeEndian,
    )
}

pub(crate) fn among<Header: FileHeader>(
    notes: NoteIterator<'_, Header>,
    endian: Header::Endian,
) -> Option<Vec<u8>> {
    notes
        .map_while(Result::ok)
        .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)
        .map(|note| note.desc().to_vec())
        .filter(|id| !id.is_empty())
}

/// An id of zeros only stands for none.
pub(crate) fn known(recorded: Option<&[u8]>) -> Option<&[u8]> {
    recorded.filter(|id| id.iter().any(|&byte| byte != 0))
}

/// Compares as far as a recording can tell: it cuts long ids, and an old one pads short ids.
pub(crate) fn matches(recorded: &[u8], found: Option<&[u8]>) -> bool {
    let Some(found) = found else { return false };
    let padded = |padding: &[u8]| padding.iter().all(|&byte| byte == 0);
    recorded == found
        || recorded.len() == RECORDED_SIZE
            && (found.starts_with(recorded) || recorded.strip_prefix(found).is_some_and(padded))
}

/// Each id that a file which matches `id` may be filed under. Linkers make ids of 8 and 16 bytes.
pub(crate) fn spellings(id: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut recorded = id.to_vec();
    recorded.resize(RECORDED_SIZE, 0);
    let others = [8, 16, RECORDED_SIZE].map(|size| recorded[..size].to_vec());
    let differs = move |other: &Vec<u8>| other != id && matches(&recorded, Some(other));
    std::iter::once(id.to_vec()).chain(others.into_iter().filter(differs))
}

/// In hexadecimal.
pub fn build_id_text(id: &[u8]) -> String {
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `.build-id/ab/cdef…`, the layout of both `/usr/lib/debug` and perf's cache.
pub(crate) fn link_path(id: &[u8]) -> PathBuf {
    let (first, rest) = id.split_at(id.len().min(1));
    Path::new(".build-id").join(build_id_text(first)).join(build_id_text(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn padded_and_cut_ids_match_but_prefixes_do_not() {
        let padded = [[7; 8].as_slice(), &[0; 12]].concat();
        assert!(matches(&padded, Some(&[7; 8])));
        assert!(matches(&[7; 20], Some(&[7; 32])));
        assert!(!matches(&[7; 20], Some(&[7; 8])));
        assert!(!matches(&[7; 8], Some(&[7; 20])));
        assert!(!matches(&[7; 20], None));
        assert!(spellings(&padded).any(|id| id == [7; 8]));
        assert!(spellings(&[7; 8]).any(|id| id == padded));
        assert_eq!(spellings(&[7; 20]).count(), 1);
    }
}
