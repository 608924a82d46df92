//! The process's connection to the recorder, and its pool of logs.

use core::ffi::c_int;
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use crate::log::{self, Log};
use crate::protocol::{MEMORY_NAME, Obstacle, VARIABLE, header, ring, tag};
use crate::system::*;
use crate::{hooks, stack};

static HAS_TRIED: AtomicBool = AtomicBool::new(false);
/// Null unless the process is connected.
static HEADER: AtomicPtr<AtomicU64> = AtomicPtr::new(null_mut());
static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static CLOCK: AtomicU32 = AtomicU32::new(0);
static KEY: AtomicU32 = AtomicU32::new(0);
/// The logs of threads that have ended, for new ones to take.
static POOL: AtomicPtr<[AtomicPtr<Log>; header::MOST_RINGS]> = AtomicPtr::new(null_mut());

pub unsafe fn header(place: usize) -> &'static AtomicU64 {
    &*HEADER.load(Acquire).add(place)
}

pub fn is_connected() -> bool {
    !HEADER.load(Acquire).is_null() && !HAS_GIVEN_UP.load(Relaxed)
}

pub unsafe fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK.load(Relaxed) as i32, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// Zeroed memory that a child gets as zeros again, however it was forked.
unsafe fn map_private<T>() -> Option<*mut T> {
    let flags = MAP_PRIVATE | MAP_ANONYMOUS;
    let start = MMAP.make([0, size_of::<T>(), READ_WRITE, flags, usize::MAX, 0])?;
    MADVISE.make([start, size_of::<T>(), MADV_WIPEONFORK]).map(|_| start as *mut T)
}

unsafe fn read_link(path: *const core::ffi::c_char, buffer: &mut [u8]) -> Option<&[u8]> {
    let arguments = [AT_FDCWD, path as usize, buffer.as_mut_ptr() as usize, buffer.len()];
    buffer.get(..READLINKAT.make(arguments)?)
}

/// The first call is made before the process has a second thread, since starting one allocates.
pub unsafe fn connect() -> bool {
    // The loader allocates before the C library has its environment.
    if !environ.is_null()
        && !HAS_TRIED.swap(true, Relaxed)
        && keeping_errno(|| open()).is_some()
        && hooks::has_own_new()
    {
        give_up(Obstacle::OwnNew);
    }
    is_connected()
}

unsafe fn open() -> Option<()> {
    const READ_WRITE_CLOSE_ON_EXEC: usize = 0o2000002;
    let path = Some(getenv(VARIABLE.as_ptr())).filter(|it| !it.is_null())?;
    // The path is under /proc, and the recorder's pid may be another program's by now.
    let mut buffer = [0; 64];
    read_link(path, &mut buffer)?.strip_prefix(b"/memfd:")?.strip_prefix(MEMORY_NAME.as_bytes())?;
    let file = OPENAT.make([AT_FDCWD, path as usize, READ_WRITE_CLOSE_ON_EXEC])?;
    let start = MMAP.make([0, header::BYTES, READ_WRITE, MAP_SHARED, file, 0]);
    CLOSE.make([file]);
    let start = start? as *mut AtomicU64;
    CLOCK.store((*start.add(header::CLOCK)).load(Relaxed) as u32, Relaxed);
    POOL.store(map_private()?, Relaxed);
    (pthread_key_create(KEY.as_ptr(), end_thread) == 0).then_some(())?;
    watch_forks();
    stack::prepare();
    HEADER.store(start, Release);
    Some(())
}

/// glibc and musl export different functions for this, and the loader would end a program that
/// lacks one that we link to.
unsafe fn watch_forks() {
    type Register = extern "C" fn(unsafe extern "C" fn(), usize, usize, usize) -> c_int;
    let find = |name| transmute::<usize, Option<Register>>(hooks::look_up(RTLD_DEFAULT, name));
    if let Some(register) = find(c"__register_atfork").or_else(|| find(c"pthread_atfork")) {
        register(note_time, 0, 0, 0);
    }
}

/// Once an allocation is missing from the log, any address may be named wrongly.
pub unsafe fn give_up(obstacle: Obstacle) {
    if !HAS_GIVEN_UP.swap(true, Relaxed) {
        let place = header(header::REPORTED).fetch_add(1, AcqRel) as usize % header::MOST_REPORTS;
        let pid = if obstacle == Obstacle::PidNamespace { 0 } else { pid() };
        header(header::REPORTS + place).store(pid << 8 | obstacle as u64, Release);
    }
}

pub unsafe fn pid() -> u64 {
    GETPID.for_program([]) as u64
}

/// In another namespace, our ids are not those of the samples.
unsafe fn is_in_other_namespace() -> bool {
    let (mut buffer, expected) = ([0; 32], header(header::PID_NAMESPACE).load(Relaxed));
    read_link(c"/proc/self/ns/pid".as_ptr(), &mut buffer).is_some_and(|link| {
        let digits = link.iter().filter(|it| it.is_ascii_digit());
        expected != 0 && expected != digits.fold(0, |sum, it| sum * 10 + u64::from(it - b'0'))
    })
}

unsafe fn new_log() -> Result<*mut Log, Obstacle> {
    const MREMAP_MAYMOVE: usize = 1;
    if is_in_other_namespace() {
        return Err(Obstacle::PidNamespace);
    }
    let (pid, capacity) = (pid(), header(header::CAPACITY).load(Relaxed) as usize);
    let take = |&it: &usize| header(header::OWNERS + it).compare_exchange(0, pid, AcqRel, Relaxed);
    let number = (0..capacity).find(|it| take(it).is_ok()).ok_or(Obstacle::NoRing)?;
    header(header::USED).fetch_max(number as u64 + 1, Release);
    // With an old size of zero this maps the same memory again. It takes no descriptor, so it works
    // after the program has closed them all, or has changed its user or its root folder.
    let offset = header::BYTES + number * ring::BYTES;
    let again = [HEADER.load(Relaxed) as usize, 0, offset + ring::BYTES, MREMAP_MAYMOVE];
    let start = MREMAP.make(again).ok_or(Obstacle::NoRing)?;
    MUNMAP.make([start, offset]);
    MADVISE.make([start + offset, ring::BYTES, MADV_DONTFORK]);
    // `mremap` leaves no record of the mapping, which the software PMU needs. A change does.
    for protection in [PROT_READ, READ_WRITE] {
        MPROTECT.make([start + offset, ring::BYTES, protection]).ok_or(Obstacle::NoRing)?;
    }
    let log = map_private::<Log>().ok_or(Obstacle::NoRing)?;
    (*log).begin((start + offset) as *const AtomicU64, number);
    Ok(log)
}

/// The thread's log, with room for an entry.
#[cold]
pub unsafe fn writable_log(local: &Local) -> Option<&'static mut Log> {
    if !connect() {
        // It never comes down to zero again.
        local.depth.update(|it| it + u32::from(HAS_TRIED.load(Relaxed)));
        return None;
    }
    let own = local.log.get().as_mut().filter(|log| log.has_ring());
    let is_new = own.is_none();
    let pooled = || {
        let used = header(header::USED).load(Relaxed) as usize;
        let filled =
            (*POOL.load(Relaxed)).iter().take(used).filter(|it| !it.load(Relaxed).is_null());
        filled.map(|it| it.swap(null_mut(), Acquire)).find_map(|it| it.as_mut())
    };
    let log = own.or_else(pooled).map_or_else(|| new_log().map(|it| &mut *it), Ok);
    let log = log.and_then(|log| log.wait_for_room().map(|()| log));
    let log = log.map_err(|obstacle| give_up(obstacle)).ok()?;
    if is_new {
        local.log.set(log);
        if !local.is_ending.get() {
            pthread_setspecific(KEY.load(Relaxed), 1);
        }
        log.adopt(GETTID.for_program([]) as u64);
    }
    Some(log)
}

pub unsafe fn give_back(local: &Local) {
    if let Some(log) = local.log.replace(null_mut()).as_mut().filter(|log| log.has_ring()) {
        (*POOL.load(Relaxed))[log.number % header::MOST_RINGS].store(log, Release);
    }
}

unsafe extern "C" fn end_thread(_: usize) {
    // Otherwise its last blocks could be newer than those of the thread that gets its arena.
    note_time();
    local().is_ending.set(true);
    give_back(local());
}

/// It bounds the times of the thread's last allocations. Before a fork, that makes them the child's too.
unsafe extern "C" fn note_time() {
    log::note(tag::THREAD, GETTID.for_program([]) as u64, &[]);
}
