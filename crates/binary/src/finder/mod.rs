//! From what a recording says about a file to the right build of it.

mod debug_files;
mod kernel;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(crate) use self::debug_files::Origin;
use crate::bytes::Bytes;
use crate::debuginfod::Servers;
use crate::elf::{ElfFile, Placement};
use crate::image::Image;
use crate::{Binary, BuildIdCache, SourceFile, Unavailable, build_id, cache, running};

/// Where to look. The default is the recorded paths, `/usr/lib/debug` and the running kernel.
#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    /// Stands for `/`. With it, the cache is its `.debug` folder and no server is asked.
    pub symfs: Option<PathBuf>,
    pub build_id_cache: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    pub debuginfod_urls: Vec<String>,
    /// Where downloads are kept, if not where other debuginfod clients keep them.
    pub debuginfod_cache: Option<PathBuf>,
}

impl SearchPaths {
    /// Adds the user's build-id cache and the servers in `DEBUGINFOD_URLS` to the default.
    pub fn from_environment() -> Self {
        let urls = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        Self {
            build_id_cache: BuildIdCache::default_folder(),
            debuginfod_urls: urls.split_whitespace().map(str::to_owned).collect(),
            ..Self::default()
        }
    }
}

#[derive(Clone)]
pub struct Finder(Arc<Places>);

struct Places {
    paths: SearchPaths,
    cache: Option<BuildIdCache>,
    servers: Servers,
    running_kallsyms: OnceLock<Result<Bytes, Unavailable>>,
}

impl Finder {
    pub fn new(paths: SearchPaths) -> Self {
        let in_symfs = paths.symfs.as_ref().map(|symfs| symfs.join(".debug"));
        let cache = in_symfs.or_else(|| paths.build_id_cache.clone()).map(BuildIdCache::new);
        let urls = if paths.symfs.is_none() { &paths.debuginfod_urls[..] } else { &[] };
        let servers = Servers::new(urls, paths.debuginfod_cache.clone());
        Self(Arc::new(Places { paths, cache, servers, running_kallsyms: OnceLock::new() }))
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
        let process = pid.filter(|_| id.is_some() && self.sees_this_machine());
        let process = process.map(|pid| PathBuf::from(format!("/proc/{pid}")));
        let origin = Origin::new(self, path, process.as_ref().map(|it| it.join("root")));
        let file = if cache::is_vdso(path) {
            self.vdso(path, id)?
        } else {
            let spares = origin.in_each_root(path).skip(1).chain(process.map(|it| it.join("exe")));
            self.recorded_or_spare(path, id, spares, ElfFile::open)?
        };
        Ok(Binary::from_image(Image::new(file, Placement::FileOffsets, origin)))
    }

    /// The map that the process `pid` wrote of its generated code.
    pub fn perf_map(&self, pid: u32) -> Result<Binary, Unavailable> {
        let usual = self.rooted(Path::new(&format!("/tmp/perf-{pid}.map")));
        let contained = || map_in_container(pid).filter(|_| self.sees_this_machine());
        let path = Some(usual)
            .filter(|it| it.exists())
            .or_else(contained)
            .ok_or(Unavailable::NoPerfMap)?;
        let text = Bytes::map(&path).map_err(|error| Unavailable::from_io(&path, &error))?;
        Ok(Binary::from_perf_map(&text).found_at(path))
    }

    /// The file `jit-PID.dump` that a JIT compiler wrote, by its path as recorded.
    /// The files of the process `pid` are tried too, in case it is in a container.
    pub fn jitdump(&self, path: &[u8], pid: Option<u32>) -> Result<Binary, Unavailable> {
        let recorded = Path::new(OsStr::from_bytes(path));
        let usual = self.rooted(recorded);
        let pid = pid.filter(|_| self.sees_this_machine() && !usual.exists());
        let contained =
            pid.map(|pid| Path::new(&format!("/proc/{pid}/root")).join(relative(recorded)));
        let path = contained.unwrap_or(usual);
        let bytes = Bytes::map(&path).map_err(|error| Unavailable::from_io(&path, &error))?;
        let binary = Binary::from_jit_bytes(bytes);
        Ok(binary
            .ok_or_else(|| Unavailable::unreadable(&path, "not a jitdump file"))?
            .found_at(path))
    }

    /// What has gone wrong so far in asking debuginfod servers, one message for each server.
    pub fn server_failures(&self) -> Vec<String> {
        self.0.servers.failures()
    }

    /// The text of a source file of `binary`, by the path in a [`crate::SourceLine`].
    pub fn source_file(&self, binary: &Binary, path: &str) -> Result<SourceFile, Unavailable> {
        let local = self.rooted(Path::new(path));
        SourceFile::read(&local).or_else(|why| {
            let download = binary.build_id().and_then(|id| self.0.servers.source(id, path));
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
        let is_file = path.is_absolute() || !self.sees_this_machine();
        let recorded = if is_file { open(&self.rooted(path)) } else { Err(Unavailable::Missing) };
        let Some(id) = id else { return recorded };
        recorded.and_then(|file| checked(file, id)).or_else(|why| {
            let mut spares = self.cached(id, "elf").chain(spares);
            let local = spares.find_map(|path| checked(open(&path).ok()?, id).ok());
            local.or_else(|| self.0.servers.executable(id)).ok_or(why)
        })
    }

    fn vdso(&self, name: &Path, id: Option<&[u8]>) -> Result<ElfFile, Unavailable> {
        let own = || {
            let is_own = self.sees_this_machine() && name == Path::new(cache::VDSO);
            ElfFile::parse(running::vdso().filter(|_| is_own)?.image.into())
        };
        let found = match id {
            None => own(),
            Some(id) => {
                first_with_id(self.cached(id, "vdso"), id).or_else(|| checked(own()?, id).ok())
            }
        };
        found.ok_or(Unavailable::Missing)
    }

    fn cached<'a>(&'a self, id: &'a [u8], kind: &'a str) -> impl Iterator<Item = PathBuf> {
        self.0.cache.iter().flat_map(move |cache| cache.entries(id, kind))
    }

    fn sees_this_machine(&self) -> bool {
        self.0.paths.symfs.is_none()
    }

    fn rooted(&self, path: &Path) -> PathBuf {
        self.0.paths.symfs.as_ref().map_or_else(|| path.to_owned(), |it| it.join(relative(path)))
    }
}

/// A process in a container names its map by the pid that it sees itself.
fn map_in_container(pid: u32) -> Option<PathBuf> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    let inner: u32 = pids.split_whitespace().last()?.parse().ok()?;
    Some(PathBuf::from(format!("/proc/{pid}/root/tmp/perf-{inner}.map"))).filter(|it| it.exists())
}

fn checked(file: ElfFile, id: &[u8]) -> Result<ElfFile, Unavailable> {
    if build_id::matches(id, file.build_id.as_deref()) {
        return Ok(file);
    }
    let path = file.path.unwrap_or_default();
    Err(Unavailable::Stale { path, recorded: id.to_vec(), found: file.build_id })
}

fn first_with_id(mut paths: impl Iterator<Item = PathBuf>, id: &[u8]) -> Option<ElfFile> {
    paths.find_map(|path| checked(ElfFile::open(&path).ok()?, id).ok())
}

/// `path` in a form that cannot lead out of the folder that it is joined to.
pub(crate) fn relative(path: &Path) -> PathBuf {
    let mut within = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => within.push(name),
            Component::ParentDir => drop(within.pop()),
            _ => {}
        }
    }
    within
}
