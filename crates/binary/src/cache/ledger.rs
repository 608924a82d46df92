//! Which files of the cache skidless added, and when each was last used. No others are removed.
//!
//! Each has an entry `.added-by-skidless/BUILD-ID.KIND`. Its time of modification is the last use.
//! It holds the file's inode and time of change, since perf may put another file in its place.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::build_id::build_id_text;

const FOLDER: &str = ".added-by-skidless";
const DEFAULT_LIMIT: u64 = 1 << 30;
/// Each file counts as at least this much, which bounds their number and so the time of trimming.
const SMALLEST_COST: u64 = 256 << 10;
/// Files are stamped by a clock that lags by up to a timer tick.
const CLOCK_LAG: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub(super) struct Ledger {
    cache: PathBuf,
    /// What was used after this is needed by the running command, and is never removed.
    began: SystemTime,
    pub limit: u64,
}

fn identity(status: &Metadata) -> String {
    format!("{} {}.{}", status.ino(), status.ctime(), status.ctime_nsec())
}

impl Ledger {
    pub fn new(cache: &Path) -> Self {
        Self { cache: cache.into(), began: SystemTime::now() - CLOCK_LAG, limit: DEFAULT_LIMIT }
    }

    fn entry(&self, id: &[u8], kind: &str) -> PathBuf {
        self.cache.join(FOLDER).join(format!("{}.{kind}", build_id_text(id)))
    }

    pub fn add(&self, id: &[u8], kind: &str, file: &Path) -> io::Result<()> {
        fs::create_dir_all(self.cache.join(FOLDER))?;
        fs::write(self.entry(id, kind), identity(&file.metadata()?))
    }

    pub fn touch(&self, id: &[u8], kind: &str) {
        let _ = File::open(self.entry(id, kind)).and_then(|it| it.set_modified(SystemTime::now()));
    }

    pub fn trim(&self) {
        let entries = fs::read_dir(self.cache.join(FOLDER)).into_iter().flatten().flatten();
        let dated =
            entries.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())));
        let mut entries = Vec::from_iter(dated);
        entries.sort_unstable();
        let mut total = 0;
        for (used, entry) in entries.into_iter().rev() {
            let file = self.file_of(&entry);
            total += file.as_ref().map_or(0, |(_, size)| SMALLEST_COST.max(*size));
            if used < self.began && (total > self.limit || file.is_none()) {
                file.inspect(|(path, _)| remove_with_empty_folders(path));
                let _ = fs::remove_file(entry);
            }
        }
    }

    /// The path and size of an entry's file, if it is still the one that we added.
    fn file_of(&self, entry: &Path) -> Option<(PathBuf, u64)> {
        let (first, rest) = entry.file_stem()?.to_str()?.split_at_checked(2)?;
        let path = self.cache.join(".build-id").join(first).join(rest).join(entry.extension()?);
        let status = path.symlink_metadata().ok()?;
        (fs::read_to_string(entry).ok()? == identity(&status)).then_some((path, status.len()))
    }
}

/// `path` leads through a build's link. The cache's own folder is never empty, so this stops there.
fn remove_with_empty_folders(path: &Path) {
    let link = path.parent().unwrap_or(path);
    let Ok(folder) = fs::remove_file(path).and_then(|()| link.canonicalize()) else { return };
    if folder.ancestors().take_while(|it| fs::remove_dir(it).is_ok()).count() > 0 {
        let _ = fs::remove_file(link);
    }
}
