//! From what a recording says about a file to the right build of it.

mod kernel;

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use crate::contents::Contents;
use crate::elf::{ElfFile, Placement, read_from_process};
use crate::file::{self, relative};
use crate::image::Image;
use crate::origin::Origin;
use crate::search::Search;
use crate::{Binary, SearchPaths, SourceFile, Unavailable, build_id, cache, running};

pub struct Finder {
    search: Arc<Search>,
    running_kallsyms: OnceLock<Result<Vec<u8>, Unavailable>>,
}

impl Finder {
    /// Its binaries start no threads.
    pub fn new(paths: SearchPaths) -> Self {
        Self::with_jobs(paths, NonZeroUsize::MIN)
    }

    /// Its binaries may use this many threads to load their debug information.
    pub fn with_jobs(paths: SearchPaths, jobs: NonZeroUsize) -> Self {
        Self { search: Arc::new(Search::new(paths, jobs.get())), running_kallsyms: OnceLock::new() }
    }

    /// A program, a library or the vDSO, by its `path` as recorded.
    ///
    /// Without a build id, whatever is at `path` now is trusted, and so is this machine's vDSO.
    /// With one, the files of the process `pid` are tried too, in case it is in a container.
    pub fn user(
        &self,
        path: &[u8],
        build_id: Option<&[u8]>,
        pid: Option<u32>,
    ) -> Result<Binary, Unavailable> {
        let id = build_id::known(build_id);
        // A file that has taken the place of a deleted one is the same only if its id says so.
        let path = path.strip_suffix(b" (deleted)").filter(|_| id.is_some()).unwrap_or(path);
        let path = Path::new(OsStr::from_bytes(path));
        let pid = pid.filter(|_| id.is_some() && self.search.sees_this_machine());
        let process = pid.map(|pid| PathBuf::from(format!("/proc/{pid}")));
        let origin = Origin::new(&self.search, path, process.as_ref().map(|it| it.join("root")));
        let file = if cache::is_vdso(path) {
            self.vdso(path, id)?
        } else {
            let spares = origin.in_each_root(path).skip(1).chain(process.map(|it| it.join("exe")));
            let file = self.recorded_or_spare(path, id, spares, ElfFile::open);
            file.or_else(|why| id.and_then(|id| self.as_it_was_mapped(path, id, pid)).ok_or(why))?
        };
        Ok(Binary::from_image(Image::new(file, Placement::FileOffsets, origin)))
    }

    /// The part of a deleted file that a process has mapped, or had when it was recorded.
    fn as_it_was_mapped(&self, path: &Path, id: &[u8], pid: Option<u32>) -> Option<ElfFile> {
        let kept = self.search.cached(id, cache::MAPPED).find_map(|it| ElfFile::open(&it).ok());
        let read = || read_from_process(pid?, path.as_os_str().as_bytes());
        kept.or_else(|| ElfFile::parse(Contents::Memory(read()?)))?.having_id(id).ok()
    }

    /// The library that was mapped from `offset` in the zip file at `path`.
    pub fn in_zip(&self, path: &[u8], offset: u64) -> Result<Binary, Unavailable> {
        let path = Path::new(OsStr::from_bytes(path));
        let file = ElfFile::in_zip(&self.search.rooted(path), offset)?;
        let image = Image::new(file, Placement::FileOffsets, Origin::new(&self.search, path, None));
        // The library's build id is not that of the file, which an archive must hold whole.
        Ok(Binary::from_image(image).with_build_id(None))
    }

    /// The map or the jitdump file that the recorder kept under `id`. An empty one says that there was none.
    pub fn kept_code(&self, id: &[u8]) -> Option<Result<Binary, Unavailable>> {
        self.search.cached(id, cache::GENERATED).find_map(|path| {
            let bytes = file::read(&path).ok()?;
            if bytes.is_empty() {
                return Some(Err(Unavailable::NoPerfMap));
            }
            let binary = Binary::from_jitdump(&bytes);
            Some(Ok(binary.unwrap_or_else(|| Binary::from_perf_map(&bytes)).found_at(path)))
        })
    }

    /// The map that the process `pid` wrote of its generated code.
    pub fn perf_map(&self, pid: u32) -> Result<Binary, Unavailable> {
        let usual = self.search.rooted(Path::new(&format!("/tmp/perf-{pid}.map")));
        let contained = || map_in_container(pid).filter(|_| self.search.sees_this_machine());
        let path = Some(usual)
            .filter(|it| it.exists())
            .or_else(contained)
            .ok_or(Unavailable::NoPerfMap)?;
        let text = file::read(&path).map_err(Unavailable::from_io(&path))?;
        Ok(Binary::from_perf_map(&text).found_at(path))
    }

    /// The file `jit-PID.dump` that a JIT compiler wrote, by its path as recorded.
    /// The files of the process `pid` are tried too, in case it is in a container.
    pub fn jitdump(&self, path: &[u8], pid: Option<u32>) -> Result<Binary, Unavailable> {
        let recorded = Path::new(OsStr::from_bytes(path));
        let usual = self.search.rooted(recorded);
        let pid = pid.filter(|_| self.search.sees_this_machine() && !usual.exists());
        let contained =
            pid.map(|pid| Path::new(&format!("/proc/{pid}/root")).join(relative(recorded)));
        let path = contained.unwrap_or(usual);
        let bytes = file::read(&path).map_err(Unavailable::from_io(&path))?;
        Ok(Binary::from_jitdump(&bytes)
            .ok_or_else(|| Unavailable::unreadable(&path, "not a jitdump file"))?
            .found_at(path))
    }

    /// What has gone wrong so far in asking debuginfod servers, one message for each server.
    pub fn server_failures(&self) -> Vec<String> {
        self.search.servers.failures()
    }

    /// The text of a source file of `binary`, by the path in a [`crate::SourceLine`].
    pub fn source_file(&self, binary: &Binary, path: &str) -> Result<SourceFile, Unavailable> {
        let local = file::with_original_bytes(self.search.source_path(Path::new(path)));
        SourceFile::read(&local).or_else(|why| {
            let download = binary.build_id().and_then(|id| self.search.servers.source(id, path));
            Ok(SourceFile { modified: None, ..SourceFile::read(&download.ok_or(why)?)? })
        })
    }

    /// The file at `path` if it is the build `id`, or else a copy of that build.
    fn recorded_or_spare(
        &self,
        path: &Path,
        id: Option<&[u8]>,
        spares: impl Iterator<Item = PathBuf>,
        open: fn(&Path) -> Result<ElfFile, Unavailable>,
    ) -> Result<ElfFile, Unavailable> {
        // Names such as `[heap]` are not files of the working directory.
        let is_file = path.is_absolute() || !self.search.sees_this_machine();
        let recorded =
            if is_file { open(&self.search.rooted(path)) } else { Err(Unavailable::Missing) };
        let Some(id) = id else { return recorded };
        recorded.and_then(|file| file.having_id(id)).or_else(|why| {
            let with_id = |path: PathBuf| open(&path).ok()?.having_id(id).ok();
            let local = self.search.cached(id, "elf").chain(spares).find_map(with_id);
            // A debug file serves if its program headers are still those of the binary.
            let is_intact = |file: &ElfFile| {
                file.segments.iter().any(|it| it.is_code && it.file_size == it.memory_size)
            };
            let reduced = || self.search.cached(id, "debug").find_map(with_id).filter(is_intact);
            local.or_else(|| self.search.servers.executable(id)).or_else(reduced).ok_or(why)
        })
    }

    fn vdso(&self, name: &Path, id: Option<&[u8]>) -> Result<ElfFile, Unavailable> {
        let own = || {
            let is_own = self.search.sees_this_machine() && name == Path::new(cache::VDSO);
            ElfFile::parse(Contents::Memory(running::vdso().filter(|_| is_own)?.image))
        };
        let found = match id {
            None => own(),
            Some(id) => {
                let cached =
                    self.search.cached(id, "vdso").filter_map(|path| ElfFile::open(&path).ok());
                cached
                    .chain(std::iter::once_with(own).flatten())
                    .find_map(|it| it.having_id(id).ok())
            }
        };
        found.ok_or(Unavailable::Missing)
    }
}

fn map_in_container(pid: u32) -> Option<PathBuf> {
    let inner = running::pid_in_container(pid)?;
    Some(PathBuf::from(format!("/proc/{pid}/root/tmp/perf-{inner}.map"))).filter(|it| it.exists())
}
