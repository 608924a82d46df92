//! The files in which a process describes the code that it generates.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use skidless_binary::unwind::{Code, Place};
use skidless_binary::{Binary, Position, Unavailable};

use super::{Binaries, BinaryId, BinaryInfo, BinaryKind};

/// What each process has mapped, by its id.
#[derive(Default)]
pub(super) struct Compilers {
    code: HashMap<u32, BinaryId>,
    /// A compiler maps its jitdump file just so that the recording names it.
    dumps: HashMap<u32, BinaryId>,
    /// For the generated code of a forked child, that of its parent.
    inherited: HashMap<BinaryId, BinaryId>,
    /// In a live profile, the size that each of those had when it was last read again, and when.
    reread: HashMap<u32, (u64, Instant)>,
}

impl Compilers {
    pub fn note(&mut self, id: BinaryId, info: &BinaryInfo) {
        let name = super::registrar::base_name(info.path());
        let is_jitdump = name.starts_with(b"jit-") && name.ends_with(b".dump");
        match (info.kind(), info.pid) {
            (&BinaryKind::Generated { pid }, _) => self.code.insert(pid, id),
            (BinaryKind::File, Some(pid)) if is_jitdump => self.dumps.insert(pid, id),
            _ => None,
        };
    }

    pub fn code_of(&self, pid: u32) -> Option<BinaryId> {
        self.code.get(&pid).copied()
    }

    pub fn note_fork(&mut self, parent: BinaryId, child: BinaryId) {
        self.inherited.insert(child, parent);
    }
}

impl Binaries {
    /// The copy that the recorder kept under `id`. Or else the jitdump file, since it has times and
    /// lines; or else the map.
    pub(super) fn find_generated(
        &self,
        pid: u32,
        id: Option<&[u8]>,
    ) -> Result<Binary, Unavailable> {
        if let Some(kept) = id.and_then(|id| self.finder.kept_code(id)) {
            return kept;
        }
        let Some(&dump) = self.compilers.dumps.get(&pid) else {
            return self.finder.perf_map(pid);
        };
        let dump = self.finder.jitdump(self.info(dump).path(), Some(pid));
        dump.or_else(|why| self.finder.perf_map(pid).map_err(|_| why))
    }

    /// Only a jitdump file can help an unwinder, so a map is not read for this.
    pub(super) fn generated_place(
        &self,
        id: BinaryId,
        pid: u32,
        position: Position,
        time: u64,
    ) -> Place<'_> {
        let binary = self.compilers.dumps.get(&pid).and_then(|_| self.load(id));
        let described = binary.and_then(|binary| {
            Some(Place::Described(
                Code { id: id.0, binary, position },
                binary.symbol_at_time(position, time)?,
            ))
        });
        described.unwrap_or(Place::Generated)
    }

    /// Forgets the jitdump files that have grown and may hold new unwind tables. A large one is read
    /// less often, so that reading takes a bounded share of the time.
    pub(crate) fn reread_jitdumps(&mut self) {
        const NANOSECONDS_PER_BYTE: u64 = 100;
        let Compilers { code, dumps, reread, .. } = &mut self.compilers;
        for (pid, id) in dumps.keys().filter_map(|pid| code.get_key_value(pid)) {
            let (loaded, (size, time)) = (
                &mut self.list[id.0 as usize].loaded,
                reread.entry(*pid).or_insert((0, Instant::now())),
            );
            if time.elapsed() < Duration::from_nanos(size.saturating_mul(NANOSECONDS_PER_BYTE)) {
                continue;
            }
            let has_grown = |binary: &Binary| {
                let now =
                    binary.path().and_then(|it| it.metadata().ok()).map_or(*size, |it| it.len());
                *time = Instant::now();
                std::mem::replace(size, now) != now
                    && (binary.symbol_count() == 0 || binary.has_generated_tables())
            };
            if loaded.get().is_some_and(|it| it.as_ref().ok().is_none_or(has_grown)) {
                loaded.take();
            }
        }
    }

    #[inline]
    pub(crate) fn has_generated_code(&self) -> bool {
        !self.compilers.code.is_empty()
    }

    /// The generated code that the process `pid` may be running in `mapped`, in place of that: its own,
    /// and then that of each process that it was forked from.
    ///
    /// Compilers switch their memory between writable and executable, or map it twice. A child goes
    /// on filling the memory that its parent mapped.
    pub(crate) fn generated_under(
        &self,
        mapped: BinaryId,
        pid: u32,
    ) -> impl Iterator<Item = BinaryId> {
        /// It also ends a circle, which reused process ids can make.
        const MOST_FORKS: usize = 16;
        let (info, compilers) = (self.info(mapped), &self.compilers);
        let has_no_file =
            matches!(info.kind(), BinaryKind::Anonymous | BinaryKind::Generated { .. })
                || info.path().starts_with(b"/memfd:");
        let own = has_no_file.then(|| compilers.code_of(pid)).flatten();
        let line = std::iter::successors(own, |child| compilers.inherited.get(child).copied());
        line.take_while(move |&id| id != mapped).take(MOST_FORKS)
    }
}
