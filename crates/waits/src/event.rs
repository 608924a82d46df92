//! The recorder's `offcpu-time` event and its raw payload, which `docs/formats.md` describes.

use skidless_perfdata::{Attr, EventType};

use crate::State;

pub const EVENT_NAME: &str = "offcpu-time";

/// Time that was measured, and for which no sample says where the thread was, goes to a made-up
/// kernel symbol with this name and address.
pub const UNSAMPLED: &str = "[unsampled]";
pub const UNSAMPLED_ADDRESS: u64 = 0xfe00_0000_0000_0000;

/// The bytes of a blocked thread's stack that are read first. A dump of just this size is of a wait
/// that ended before the rest was read.
pub const TOP_OF_STACK: usize = 16 << 10;

/// It is not perf's `bpf-output`, whose raw payload has another meaning for newer versions of perf.
pub fn attr() -> Attr {
    let (kind, config1) = (EventType::SOFTWARE, u64::from_le_bytes(*b"skidless"));
    Attr { kind, config: 0x736b, config1, config2: 6, ..Attr::default() }
}

pub fn is_own(event: &Attr) -> bool {
    let identity = |it: &Attr| (it.kind, it.config, it.config1, it.config2);
    identity(event) == identity(&attr())
}

/// The kind of thing that a thread waits for. The numbers are part of the file format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    #[default]
    Other,
    Lock,
    /// Any other futex, such as a condition variable's or a semaphore's.
    Condition,
    /// Whatever comes next: one of several descriptors, a connection or a signal.
    Event,
    /// One pipe, socket or terminal.
    Channel,
    Timer,
    /// The end of a process or a thread.
    Child,
    File,
}

impl Cause {
    pub fn from_number(number: u64) -> Self {
        use Cause::*;
        let all = [Lock, Condition, Event, Channel, Timer, Child, File];
        all.into_iter().find(|&cause| cause as u64 == number).unwrap_or_default()
    }
}

/// The system call that a thread is in. An empty text is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Call<Text> {
    pub name: Text,
    pub cause: Cause,
    /// What it waits on, unless that is a futex that only the program's symbols can name.
    pub object: Text,
    pub futex: Option<u64>,
    pub holder: Option<i32>,
}

impl Call<Vec<u8>> {
    pub fn borrowed(&self) -> Call<&[u8]> {
        let Self { cause, futex, holder, .. } = *self;
        Call { name: &self.name, cause, object: &self.object, futex, holder }
    }
}

/// What a sample says of the waits that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait<'a> {
    pub state: State,
    /// A long wait is stored in parts, and counts in its first.
    pub count: u64,
    /// The nanoseconds of the one that was seen, as far as it had gone, or else zero.
    pub longest: u64,
    /// See [`crate::Interval::elapsed`].
    pub elapsed: u64,
    /// The times of the first and the last look that gave this call. `None` if the sample has only
    /// waits that were not seen, and the call is that of an earlier one.
    pub seen: Option<(u64, u64)>,
    pub call: Call<&'a [u8]>,
}

impl<'a> Wait<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let Self { state, count, longest, elapsed, seen, call } = *self;
        let (from, to) = seen.unwrap_or_default();
        let kinds = (state as u64) << 32 | (call.cause as u64) << 40;
        let first = u64::from(call.holder.unwrap_or(0) as u32) | kinds;
        let words = [first, count, longest, elapsed, call.futex.unwrap_or(0), from, to];
        [words.map(u64::to_le_bytes).as_flattened(), call.name, &[0], call.object, &[0]].concat()
    }

    pub fn parse(raw: &'a [u8]) -> Option<Self> {
        let (words, texts) = raw.split_at_checked(56)?;
        let [first, count, longest, elapsed, futex, from, to] =
            std::array::from_fn(|index| u64::from_le_bytes(words.as_chunks().0[index]));
        let states = [State::Runnable, State::Blocked];
        let state = states.into_iter().find(|&state| state as u64 == first >> 32 & 0xff)?;
        let mut texts = texts.split(|&byte| byte == 0);
        let call = Call {
            name: texts.next()?,
            object: texts.next()?,
            cause: Cause::from_number(first >> 40 & 0xff),
            futex: Some(futex).filter(|&it| it != 0),
            holder: Some(first as i32).filter(|&it| it != 0),
        };
        Some(Self { state, count, longest, elapsed, seen: (to != 0).then_some((from, to)), call })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_payload_is_laid_out_as_the_manual_says() {
        let (futex, holder) = (Some(0x40), Some(7));
        let call = Call { name: &b"futex"[..], cause: Cause::Lock, object: b"", futex, holder };
        let wait = Wait {
            state: State::Blocked,
            count: 3,
            longest: 4,
            elapsed: 5,
            seen: Some((8, 9)),
            call,
        };
        let words = [3u64, 4, 5, 0x40, 8, 9].map(u64::to_le_bytes);
        let bytes = [&[7, 0, 0, 0, 2, 1, 0, 0], words.as_flattened(), b"futex\0\0"].concat();
        assert_eq!((wait.encode(), Wait::parse(&bytes)), (bytes.clone(), Some(wait)));
    }

    proptest! {
        #![proptest_config(skidless_testkit::seeded(2000))]

        #[test]
        fn any_bytes_are_refused_or_survive_a_copy(
            bytes in prop::collection::vec(prop_oneof![0..3u8, any::<u8>()], 0..80),
        ) {
            if let Some(wait) = Wait::parse(&bytes) {
                let copy = wait.encode();
                prop_assert_eq!(Wait::parse(&copy), Some(wait));
            }
        }
    }
}
