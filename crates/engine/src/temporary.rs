//! Where large temporary files go.

use std::path::PathBuf;

/// `TMPDIR` if it is set. Otherwise `/tmp`, unless that is in memory and `/var/tmp` can be used.
pub fn temporary_folder() -> PathBuf {
    let is_tmpfs = rustix::fs::statfs("/tmp")
        .is_ok_and(|it| i128::from(it.f_type) == i128::from(libc::TMPFS_MAGIC));
    let is_usable = || rustix::fs::access("/var/tmp", rustix::fs::Access::WRITE_OK).is_ok();
    match std::env::var_os("TMPDIR") {
        None if is_tmpfs && is_usable() => "/var/tmp".into(),
        _ => std::env::temp_dir(),
    }
}
