//! What the emulator must know of an address space: which pages are read-only, and which of those
//! hold code that cannot change. Whether a page exists shows when it is read.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use skidless_perfdata::Mmap;

use crate::synthesize::parse_mapping;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct ReadOnly {
    end: u64,
    is_stable_code: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Mappings {
    /// By their starts.
    read_only: BTreeMap<u64, ReadOnly>,
    /// The kernel's data for the vDSO's clocks, if it is the same as ours.
    clock_pages: Option<Range<u64>>,
    pub vdso: Option<Range<u64>>,
}

/// Most kernels let no other process read these pages, but every process has the same.
static OWN_CLOCK_PAGES: LazyLock<Option<Range<u64>>> =
    LazyLock::new(|| Mappings::parse(&std::fs::read("/proc/self/maps").ok()?).clock_pages);

impl Mappings {
    pub fn read(tid: i32) -> Self {
        let mut own = Self::parse(&std::fs::read(format!("/proc/{tid}/maps")).unwrap_or_default());
        let namespace = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/time")).ok();
        own.clock_pages.take_if(|_| namespace(&tid.to_string()) != namespace("self"));
        own
    }

    fn parse(text: &[u8]) -> Self {
        let mut mappings = Self::default();
        for mmap in text.split(|&byte| byte == b'\n').filter_map(|line| parse_mapping(0, line)) {
            mappings.add(&mmap);
            if mmap.path == b"[vdso]" {
                mappings.vdso = Some(mmap.start..mmap.start.saturating_add(mmap.len));
            } else if mmap.path.starts_with(b"[vvar") {
                let start = mappings.clock_pages.take().map_or(mmap.start, |it| it.start);
                mappings.clock_pages = Some(start..mmap.start.saturating_add(mmap.len));
            }
        }
        mappings
    }

    /// True if it takes the place of stable code.
    pub fn add(&mut self, mmap: &Mmap<'_>) -> bool {
        let end = mmap.start.saturating_add(mmap.len);
        let replaces_code = self.remove(mmap.start..end);
        if mmap.protection & libc::PROT_WRITE as u32 == 0 {
            self.read_only
                .insert(mmap.start, ReadOnly { end, is_stable_code: is_stable_code(mmap) });
        }
        replaces_code
    }

    fn remove(&mut self, range: Range<u64>) -> bool {
        let mut had_code = false;
        while let Some((&start, &old)) =
            self.read_only.range(..range.end).next_back().filter(|(_, old)| old.end > range.start)
        {
            had_code |= old.is_stable_code;
            self.read_only.remove(&start);
            if start < range.start {
                self.read_only.insert(start, ReadOnly { end: range.start, ..old });
            }
            if old.end > range.end {
                self.read_only.insert(range.end, old);
            }
        }
        had_code
    }

    fn at(&self, address: u64) -> Option<&ReadOnly> {
        self.read_only.range(..=address).next_back().map(|(_, it)| it).filter(|it| address < it.end)
    }

    pub fn is_writable(&self, address: u64) -> bool {
        self.at(address).is_none()
    }

    /// Where we have the same page of the clocks' data, if this is one.
    pub fn own_clock_page(&self, page: u64) -> Option<u64> {
        let theirs = self.clock_pages.as_ref().filter(|it| it.contains(&page))?;
        OWN_CLOCK_PAGES.clone()?.nth((page - theirs.start) as usize)
    }

    pub fn is_stable_code(&self, address: u64) -> bool {
        self.at(address).is_some_and(|it| it.is_stable_code)
    }
}

/// A JIT may write its code through a second mapping of a shared or nameless file.
fn is_stable_code(mmap: &Mmap<'_>) -> bool {
    let is_file = mmap.path.starts_with(b"/")
        && !mmap.path.starts_with(b"//")
        && !mmap.path.ends_with(b"(deleted)");
    mmap.protection & libc::PROT_EXEC as u32 != 0
        && mmap.flags & libc::MAP_SHARED as u32 == 0
        && (is_file || mmap.path == b"[vdso]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_of_another_processs_clocks_is_read_from_our_own() {
        let own = skidless_testkit::need!(OWN_CLOCK_PAGES.clone());
        let theirs = Mappings::parse(b"1000-3000 r--p 0 0:0 0 [vvar]");
        assert_eq!([0x1000, 0x3000].map(|it| theirs.own_clock_page(it)), [Some(own.start), None]);
        let mut page = [0; 4096];
        crate::system::memory::read_own(own.start, &mut page).unwrap();
        let seconds = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        assert!(page.as_chunks().0.iter().any(|it| u64::from_ne_bytes(*it).abs_diff(seconds) < 60));
    }

    #[test]
    fn a_later_mapping_cuts_a_hole_into_code() {
        let mut mappings = Mappings::parse(
            b"1000-5000 r-xp 0 8:1 7 /bin/x\n5000-6000 r-xp 0 0:0 0\n\
              6000-7000 r-xs 0 0:1 9 /memfd:jit (deleted)\n7000-8000 rw-p 0 0:0 0",
        );
        let mut add = |line: &[u8]| mappings.add(&parse_mapping(0, line).unwrap());
        assert!(add(b"2000-3000 rwxp 0 8:1 7 /bin/x"));
        assert!(!add(b"7000-8000 r--p 0 0:0 0"));
        let kinds = (0..9).map(|page| page << 12).map(|at| {
            match (mappings.is_writable(at), mappings.is_stable_code(at)) {
                (true, _) => 'w',
                (_, true) => 'x',
                _ => 'r',
            }
        });
        assert_eq!(String::from_iter(kinds), "wxwxxrrrw");
    }
}
