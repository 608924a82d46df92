//! Why a recording cannot be read at all. What can be read around is [`crate::Damage`].

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is empty; record again, and check that the recorder started")]
    Empty,
    #[error("it is not a perf.data file; name one that `skidless record` or `perf record` wrote")]
    Foreign,
    #[error("its header is corrupt ({0}), so its records cannot be decoded; fetch another copy")]
    CorruptHeader(&'static str),
    #[error(
        "event {event} has unknown {what} bits ({bits:#x}), which change the layout of its \
         samples; use a newer skidless, or record without the option that sets them"
    )]
    UnknownLayout { event: String, what: &'static str, bits: u64 },
    #[error(
        "the samples of {first} and {second} cannot be told apart, because they carry no event \
         id; record them again with `--sample-identifier`, or into separate files"
    )]
    Indistinguishable { first: String, second: String },
    #[error("it uses compression method {0}, and only zstd (1) is known; use a newer skidless")]
    UnknownCompression(u32),
    #[error(
        "it expands to over {limit} bytes, more than any real recording of its size; if you \
         trust it, decompress it with another tool first"
    )]
    ExpandsTooFar { limit: u64 },
}

/// Bytes that end before the structure that they should hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a record is too short for its fields")]
pub struct Malformed;
