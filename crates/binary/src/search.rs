//! The places in which binaries and their debug files are looked for.

use std::path::{Path, PathBuf};

use crate::BuildIdCache;
use crate::debuginfod::Servers;
use crate::file::relative;

/// Where to look. The default is the recorded paths, `/usr/lib/debug` and the running kernel.
#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    /// Stands for `/`. With it, the cache is its `.debug` folder and no server is asked.
    pub symfs: Option<PathBuf>,
    pub build_id_cache: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
    /// The folder under which source files are, and how many folders to take off their paths first.
    pub source_prefix: Option<(PathBuf, usize)>,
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

/// What a [`crate::Finder`] shares with its binaries, which look for debug files on first use.
pub(crate) struct Search {
    pub paths: SearchPaths,
    pub cache: Option<BuildIdCache>,
    pub servers: Servers,
    /// How many threads may load one binary's debug information.
    pub jobs: usize,
}

impl Search {
    pub fn new(paths: SearchPaths, jobs: usize) -> Self {
        let in_symfs = paths.symfs.as_ref().map(|symfs| symfs.join(".debug"));
        let cache = in_symfs.or_else(|| paths.build_id_cache.clone()).map(BuildIdCache::new);
        let urls = if paths.symfs.is_none() { &paths.debuginfod_urls[..] } else { &[] };
        let servers = Servers::new(urls, paths.debuginfod_cache.clone());
        Self { paths, cache, servers, jobs }
    }

    pub fn cached<'a>(&'a self, id: &'a [u8], kind: &'a str) -> impl Iterator<Item = PathBuf> {
        self.cache.iter().flat_map(move |cache| cache.entries(id, kind))
    }

    pub fn sees_this_machine(&self) -> bool {
        self.paths.symfs.is_none()
    }

    /// Where a source file is that was compiled as `path`.
    pub fn source_path(&self, path: &Path) -> PathBuf {
        let Some((prefix, stripped)) = &self.paths.source_prefix else { return self.rooted(path) };
        let within = relative(path);
        let folders = within.iter().count().saturating_sub(1);
        prefix.join(PathBuf::from_iter(within.iter().skip(folders.min(*stripped))))
    }

    /// Where a file of the recorded machine is on this one.
    pub fn rooted(&self, path: &Path) -> PathBuf {
        self.paths.symfs.as_ref().map_or_else(|| path.to_owned(), |it| it.join(relative(path)))
    }
}
