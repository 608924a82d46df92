//! Why a recording or a count failed.

use std::io;

use skidless_pmu::Refusal;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("cannot {action}")]
    System { action: &'static str, source: io::Error },
}

pub(crate) trait Context<T> {
    /// Names the action that failed, for a failure that has no remedy.
    fn context(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|error| match error.into() {
            source if source.raw_os_error() == Some(libc::EMFILE) => out_of_descriptors().into(),
            source => Error::System { action, source },
        })
    }
}

pub(crate) fn out_of_descriptors() -> Refusal {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    Refusal::new(
        format!(
            "each event needs a descriptor for each thread and CPU, and the limit is {}",
            limit.unwrap_or(u64::MAX)
        ),
        "raise it with `ulimit -n`, or choose fewer events or threads",
    )
}
