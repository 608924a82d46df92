//! A thread's log of allocations.
//!
//! Most allocations cost one look-up of their return address and two words in the ring. Reading the
//! clock would cost more than that, so those that come in quick succession share a time.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::protocol::{End, HASHED, MIX, Obstacle, header, ring, tag};
use crate::stack::Walk;
use crate::system::{Local, NANOSLEEP, local};
use crate::{process, sampled};

/// How far up the stack an allocation's site may be, and how much of a sample's stack is kept.
const SITE_FRAMES: usize = 24;
const SAMPLE_FRAMES: u64 = 256;
/// More words than one call writes.
const MARGIN: u64 = 512;
/// The clock is read about this often in nanoseconds, and at least once in so many allocations.
const CLOCK_INTERVAL: u64 = 1500;
const LONGEST_STRIDE: u64 = 16;
/// A site is sampled each time that it has grown by this part of its own bytes, or of all.
const PART_OF_SITE: u64 = 256;
const PART_OF_ALL: u64 = 16384;
const LONGEST_PERIOD: u64 = 256 << 10;
const SITES: usize = 1024;
/// A full ring is looked at this often in nanoseconds, and so many times without a sign of life.
const NAP: u64 = 200_000;
const MOST_NAPS: u32 = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Block,
    Mapping,
    /// A mapping without access. It gets a site, but its bytes do not count.
    Reservation,
}

/// Each site counts its own bytes, so that its total is nearly exact however few its samples are.
/// Where three have the same hash, the lesser two share counts, and are sampled by their bytes.
struct Site {
    id: u64,
    /// The bytes since the last sample, how many bring the next, and those of all samples.
    unsampled: u64,
    period: u64,
    sampled: u64,
}

/// It is all zeros in the child of a fork, which has no ring yet.
pub struct Log {
    ring: *const AtomicU64,
    head: u64,
    /// There is room while the head is below this.
    limit: u64,
    /// How many allocations may go without a time, and how many went the last time.
    untimed: u64,
    stride: u64,
    last_time: u64,
    sampled: u64,
    pub number: usize,
    has_bursts: bool,
    sites: [[Site; 2]; SITES],
}

/// `from` is an address in the function that the program called, and its frame pointer.
#[inline(never)]
pub unsafe fn allocated(local: &Local, block: u64, size: u64, kind: Kind, from: (usize, usize)) {
    match local.log.get().as_mut() {
        Some(log) if log.head < log.limit => log.add(block, size, kind, from),
        _ => with_log(local, move |log| log.add(block, size, kind, from)),
    }
}

#[cold]
#[inline(never)]
unsafe fn with_log(local: &Local, write: impl FnOnce(&mut Log)) {
    if let Some(log) = process::writable_log(local) {
        write(log);
    }
    if local.is_ending.get() {
        process::give_back(local);
    }
}

/// Logs an entry that is no allocation, with its time.
#[inline(never)]
pub unsafe fn note(tag: u64, payload: u64, words: &[u64]) {
    let local = local();
    if local.depth.get() == 0 && process::is_connected() {
        local.depth.set(1);
        with_log(local, |log| {
            log.push_time(process::now());
            log.push_first(tag, payload);
            words.iter().for_each(|&word| log.push(word));
            log.publish();
        });
        local.depth.update(|it| it - 1);
    }
}

/// It has no prologue, so wherever a thread is interrupted, it is clear whether it has counted.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn count(block: u64, size: u64, site: u64, counter: &AtomicU64) {
    core::arch::naked_asm!(".cfi_startproc", "inc qword ptr [rcx]", "ret", ".cfi_endproc")
}

impl Log {
    pub unsafe fn begin(&mut self, ring: *const AtomicU64, number: usize) {
        (self.ring, self.number) = (ring, number);
        self.has_bursts = process::header(header::HAS_BURSTS).load(Relaxed) != 0;
        #[cfg(target_arch = "x86_64")]
        self.word(ring::COUNTING_FUNCTION).store(count as *const () as u64, Relaxed);
    }

    pub fn has_ring(&self) -> bool {
        !self.ring.is_null()
    }

    pub unsafe fn adopt(&mut self, tid: u64) {
        let adoption = process::header(header::ADOPTIONS).fetch_add(1, Relaxed);
        process::header(header::WRITERS + self.number).store(adoption << 32 | tid, Release);
        self.push_first(tag::THREAD, tid);
        self.untimed = 0;
    }

    /// Dropping entries would make names wrong, so the thread waits for a recorder that is alive.
    pub unsafe fn wait_for_room(&mut self) -> Result<(), Obstacle> {
        let (mut last_beat, mut naps) = (0, 0);
        loop {
            self.limit = self.word(ring::TAIL).load(Acquire) + ring::DATA_WORDS as u64 - MARGIN;
            if self.head < self.limit {
                return Ok(());
            }
            let beat = process::header(header::HEARTBEAT).load(Relaxed);
            let owner = process::header(header::OWNERS + self.number).load(Relaxed);
            (last_beat, naps) = (beat, if beat == last_beat { naps + 1 } else { 0 });
            if beat == 0 || naps == MOST_NAPS || owner != process::pid() {
                return Err(Obstacle::RecorderStalled);
            }
            NANOSLEEP.make([[0, NAP].as_ptr() as usize]);
        }
    }

    #[inline(always)]
    unsafe fn word(&self, place: usize) -> &'static AtomicU64 {
        &*self.ring.add(place)
    }

    #[inline(always)]
    unsafe fn data(&self, position: u64) -> &'static AtomicU64 {
        self.word(ring::DATA + position as usize % ring::DATA_WORDS)
    }

    #[inline(always)]
    unsafe fn push(&mut self, word: u64) {
        let head = self.head;
        self.data(head).store(word, Relaxed);
        self.head = head + 1;
    }

    #[inline(always)]
    unsafe fn push_first(&mut self, tag: u64, payload: u64) {
        self.push(tag << tag::SHIFT | payload & ((1 << tag::SHIFT) - 1));
    }

    unsafe fn push_time(&mut self, time: u64) {
        self.push_first(tag::TIME, 0);
        self.push(time);
    }

    #[inline(always)]
    unsafe fn publish(&self) {
        self.word(ring::HEAD).store(self.head, Release);
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    unsafe fn publish_allocation(&self, block: u64, size: u64, id: u64) {
        self.publish();
        if self.has_bursts {
            #[cfg(target_arch = "x86_64")]
            count(block, size, id, self.word(ring::COUNT));
        }
    }

    #[inline(always)]
    unsafe fn is_site(&self, address: u64) -> bool {
        self.word(ring::place_of_site(address)).load(Relaxed) == address
    }

    /// Its counts, or else those that it is to take over.
    #[inline(always)]
    fn site(&mut self, id: u64) -> &mut Site {
        let [first, second] =
            &mut self.sites[(id.wrapping_mul(MIX) >> (64 - SITES.ilog2())) as usize];
        if first.id == id || second.id != id && first.sampled <= second.sampled {
            first
        } else {
            second
        }
    }

    #[inline(always)]
    unsafe fn add(&mut self, block: u64, size: u64, kind: Kind, from: (usize, usize)) {
        let caller = *(from.1 as *const u64).add(1) & ((1 << tag::SHIFT) - 1);
        let id = if self.is_site(caller) { caller } else { self.identify_stack(from) };
        let site = self.site(id);
        site.id = id;
        if size >= tag::LARGE || kind != Kind::Block || site.unsampled + size >= site.period {
            return self.add_sampled(block, size, kind, id, from);
        }
        site.unsampled += size;
        match self.untimed {
            0 => self.time_allocation(),
            _ => self.untimed -= 1,
        }
        self.push_first(size, block);
        self.push(id);
        self.publish_allocation(block, size, id);
    }

    #[inline(never)]
    unsafe fn time_allocation(&mut self) {
        let now = process::now();
        let (count, elapsed) = (self.stride - self.untimed + 1, now.wrapping_sub(self.last_time));
        self.stride = (count * CLOCK_INTERVAL / elapsed.max(1)).min(2 * count).min(LONGEST_STRIDE);
        self.stride = self.stride.saturating_sub(1);
        (self.untimed, self.last_time) = (self.stride, now);
        self.push_time(now);
    }

    /// Hashes the return addresses up to the first that is known to be the user's.
    #[inline(never)]
    unsafe fn identify_stack(&mut self, from: (usize, usize)) -> u64 {
        let (mut id, mut count) = (0u64, 0);
        for address in Walk::new(from).take(SITE_FRAMES) {
            (id, count) = ((id.rotate_left(29) ^ address).wrapping_mul(MIX), count + 1);
            if self.is_site(address) {
                break;
            }
        }
        id |= HASHED;
        if self.site(id).id != id {
            self.describe_stack(id, count, from);
        }
        id
    }

    #[cold]
    unsafe fn describe_stack(&mut self, id: u64, count: u64, from: (usize, usize)) {
        let mut walk = Walk::new(from);
        self.push_first(tag::STACK, count);
        self.push(id);
        (0..count).for_each(|_| self.push(walk.next().unwrap_or(0)));
    }

    #[inline(never)]
    unsafe fn add_sampled(
        &mut self,
        block: u64,
        size: u64,
        kind: Kind,
        id: u64,
        from: (usize, usize),
    ) {
        self.time_allocation();
        let period = if kind == Kind::Reservation { 0 } else { self.take_period(size, kind, id) };
        if kind == Kind::Block {
            sampled::insert(block);
        }
        self.push_first(tag::SAMPLED, block);
        [id, size, period].into_iter().for_each(|word| self.push(word));
        let (start, mut walk) = (self.head, Walk::new(from));
        self.head += 2;
        walk.by_ref().take(SAMPLE_FRAMES as usize).for_each(|address| self.push(address));
        self.data(start).store(walk.end.unwrap_or(End::TooDeep) as u64, Relaxed);
        self.data(start + 1).store(self.head - start - 2, Relaxed);
        self.publish_allocation(block, size, id);
    }

    /// The bytes that a sample stands for. One that is a period long stands only for itself.
    fn take_period(&mut self, size: u64, kind: Kind, id: u64) -> u64 {
        let (all, random) = (self.sampled, (self.last_time ^ self.head).wrapping_mul(MIX) >> 56);
        let site = self.site(id);
        let is_alone = size >= site.period.min(tag::LARGE) || kind != Kind::Block;
        let bytes = if is_alone { size } else { size + core::mem::take(&mut site.unsampled) };
        // Large blocks are all sampled, and must not thin out the samples of small ones.
        let counted = bytes.min(LONGEST_PERIOD);
        site.sampled += counted;
        // The period varies, or it could keep step with a loop.
        let mean = (site.sampled / PART_OF_SITE).max(all / PART_OF_ALL).min(LONGEST_PERIOD);
        site.period = (mean * (128 + random) / 256).max(1);
        self.sampled += counted;
        bytes
    }
}
