//! The programs that the self-test records.
//!
//! Their loops are written in assembly. So each instruction and its address are known in any build,
//! with or without optimisation, debug information and symbols.

mod answers;
mod code;

pub use answers::{Answers, Label};

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use object::{Object, ObjectSymbol, ReadCache};
use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

/// Whether the workloads are written for this architecture.
pub const EXIST: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// The function that [`Workload::Calls`] calls, and the variable that [`Workload::Accesses`] writes.
pub const CALLEE: &str = "skidless_self_test_callee";
pub const VARIABLE: &str = "skidless_self_test_variable";

/// The callee's third argument. The first is a count, and the second is its complement.
pub const THIRD_ARGUMENT: u64 = 0x5eed;
/// The loop of [`Workload::Steps`] has so many moves, and two more instructions.
pub const STEPS: u64 = 32;
/// How far before [`VARIABLE`] the loaded word is. No size of page has room for both.
const DATA_DISTANCE: u64 = 1 << 16;
pub const SLEEP: Duration = Duration::from_millis(400);

/// How long a workload runs that has no count of rounds.
const CPU_TIME: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Workload {
    /// Two copies of one loop, of which the first makes three times as many trips.
    Split,
    /// Calls from one place, to a function that overwrites its arguments at once.
    Calls,
    /// A load from one address and a store to another.
    Accesses,
    /// A conditional branch that is taken three times in four, a jump, and the branch back.
    Branches,
    /// Moves, each of which puts its own number in the first register.
    Steps,
    /// Calls of `nanosleep`, for [`SLEEP`] in all.
    Sleeps,
}

impl Workload {
    /// Runs so many rounds of its loop, or else for a fixed CPU time, which holds the number of
    /// samples steady on a slow or busy machine.
    pub fn run(self, rounds: Option<u32>) -> Answers {
        if self == Self::Steps {
            stay_on_this_cpu();
        }
        let (began, mut done) = (Instant::now(), 0);
        match rounds.map(u64::from) {
            Some(rounds) => done = self.run_rounds(rounds.max(1)),
            None if self == Self::Sleeps => done = self.run_rounds(1),
            None => {
                let end = cpu_time() + CPU_TIME;
                while cpu_time() < end {
                    done += self.run_rounds(self.batch(done));
                }
            }
        }
        let (code, variable) = code::addresses();
        Answers { code, variable, rounds: done, elapsed: began.elapsed() }
    }

    /// The rounds between two looks at the clock, which are system calls and so must be rare.
    fn batch(self, done: u64) -> u64 {
        match self {
            // The length varies, so that no period of sampling stays in step with the two loops.
            Self::Split => 10_000 + (done.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 49),
            _ => 1 << 18,
        }
    }

    fn run_rounds(self, rounds: u64) -> u64 {
        match self {
            Self::Split => code::split(rounds),
            Self::Calls => code::calls(rounds),
            Self::Accesses => code::accesses(rounds),
            Self::Branches => code::branches(rounds),
            Self::Steps => code::steps(rounds),
            Self::Sleeps => {
                let each = [0, (SLEEP.as_nanos() as u64 / rounds) as i64];
                (0..rounds).for_each(|_| code::sleep(&each));
            }
        }
        rounds
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Each CPU has a counter of its own, whose last part of a period gives no sample.
fn stay_on_this_cpu() {
    let (mut only, cpu) = (CpuSet::new(), sched_getcpu());
    if cpu < CpuSet::MAX_CPU {
        only.set(cpu);
        // If it fails, the count is off by a sample for each CPU, which the check mostly allows for.
        let _ = sched_setaffinity(None, &only);
    }
}

/// Whether `program` lacks the symbols that breakpoints are set on, as a stripped static one does.
pub fn lacks_symbols(program: &Path) -> bool {
    let Ok(contents) = File::open(program).map(ReadCache::new) else { return false };
    object::File::parse(&contents).is_ok_and(|elf| {
        !elf.dynamic_symbols().chain(elf.symbols()).any(|symbol| symbol.name() == Ok(CALLEE))
    })
}
