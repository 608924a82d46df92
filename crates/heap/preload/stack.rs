//! The walk up the thread's own stack, by rules that are worked out once for each return address.
//!
//! The recorder's unwinder cannot do this: it would need a dump for each of millions of allocations,
//! or the program would have to wait for its answers. libgcc's takes locks that may be held when
//! `malloc` is called.

use core::ffi::{c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};

use crate::cfi::{self, Base, Rule};
use crate::hooks::look_up;
use crate::protocol::{End, MIX, tag};
use crate::readable::{self, PAGE};
use crate::system::{Object, RTLD_DEFAULT, dl_iterate_phdr};

const SETS: usize = 1 << 13;
/// A longer step is taken for a broken frame pointer.
const LARGEST_FRAME: usize = 8 << 20;

/// Each entry is a key combined with its rule, and the rule. One that two threads wrote at once
/// matches no key.
static RULES: [[[AtomicU64; 2]; 2]; SETS] =
    [const { [const { [const { AtomicU64::new(0) }; 2] }; 2] }; SETS];
/// Part of each key. It changes when code may have been unloaded.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// `_dl_find_object`, which takes no lock. glibc has it from version 2.35.
static FIND_OBJECT: AtomicUsize = AtomicUsize::new(0);

pub unsafe fn prepare() {
    FIND_OBJECT.store(look_up(RTLD_DEFAULT, c"_dl_find_object"), Relaxed);
}

pub fn forget_rules() {
    GENERATION.fetch_add(1 << tag::SHIFT, Relaxed);
}

/// Yields return addresses, innermost first.
pub struct Walk {
    address: usize,
    stack_pointer: usize,
    frame_pointer: usize,
    /// The last page that was found to be readable.
    page: usize,
    pub end: Option<End>,
}

impl Walk {
    /// It starts in a function of ours, whose frame is based on its frame pointer.
    pub unsafe fn new((address, frame_pointer): (usize, usize)) -> Self {
        let page = frame_pointer / PAGE;
        Self { address, stack_pointer: frame_pointer, frame_pointer, page, end: None }
    }

    /// The word that is so many below the frame address.
    #[inline(always)]
    unsafe fn saved(&mut self, frame: usize, words: u16) -> Result<usize, End> {
        let address = frame - 8 * usize::from(words);
        if address / PAGE != self.page && !readable::check(address / PAGE) {
            return Err(End::NoRule);
        }
        self.page = address / PAGE;
        Ok(*(address as *const usize))
    }

    #[inline(always)]
    unsafe fn step(&mut self) -> Result<u64, End> {
        let rule = rule_at(self.address);
        let base = match rule.base {
            Base::STACK_POINTER => self.stack_pointer,
            Base::FRAME_POINTER => self.frame_pointer,
            Base::ROOT => return Err(End::Root),
            _ => return Err(End::NoRule),
        };
        let frame = base.wrapping_add(rule.size());
        let size = frame.wrapping_sub(self.stack_pointer);
        let deepest = 8 * usize::from(rule.return_address.max(rule.frame_pointer));
        if size > LARGEST_FRAME || size < deepest || !frame.is_multiple_of(8) {
            return Err(End::NoRule);
        }
        if rule.frame_pointer != 0 {
            self.frame_pointer = self.saved(frame, rule.frame_pointer)?;
        }
        // On arm64 the top bits may hold a pointer authentication code.
        self.address = self.saved(frame, rule.return_address)? & ((1 << tag::SHIFT) - 1);
        self.stack_pointer = frame;
        if self.address == 0 { Err(End::Root) } else { Ok(self.address as u64) }
    }
}

impl Iterator for Walk {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        // SAFETY: it reads only the unwind tables, and pages that were found to be readable.
        unsafe { self.step() }.map_err(|end| self.end = Some(end)).ok()
    }
}

#[inline(always)]
unsafe fn rule_at(return_address: usize) -> Rule {
    let key = return_address as u64 ^ GENERATION.load(Relaxed);
    let set = &RULES[((return_address as u64).wrapping_mul(MIX) >> (64 - SETS.ilog2())) as usize];
    for [check, rule] in set {
        let rule = rule.load(Relaxed);
        if check.load(Relaxed) ^ rule == key {
            return transmute::<u64, Rule>(rule);
        }
    }
    add_rule(set, key, return_address - 1)
}

#[cold]
unsafe fn add_rule([newer, older]: &[[AtomicU64; 2]; 2], key: u64, address: usize) -> Rule {
    let rule = find_table(address).and_then(|table| cfi::rule(table, address)).unwrap_or_default();
    let word = transmute::<Rule, u64>(rule);
    for ((newer, older), word) in newer.iter().zip(older).zip([key ^ word, word]) {
        older.store(newer.swap(word, Relaxed), Relaxed);
    }
    rule
}

/// The `.eh_frame_hdr` of the object that holds `address`.
unsafe fn find_table(address: usize) -> Option<usize> {
    type Find = extern "C" fn(usize, *mut [usize; 16]) -> c_int;
    const TABLE: usize = 4;
    let table = match transmute::<usize, Option<Find>>(FIND_OBJECT.load(Relaxed)) {
        Some(find) => {
            let mut found = [0; 16];
            (find(address, &mut found) == 0).then_some(found[TABLE])
        }
        None => {
            let mut word = address;
            (dl_iterate_phdr(visit, (&raw mut word).cast()) != 0).then_some(word)
        }
    };
    table.filter(|&it| it != 0)
}

/// If the object holds the address at `word`, replaces that with its table's.
unsafe extern "C" fn visit(object: *const Object, _: usize, word: *mut c_void) -> c_int {
    const PT_LOAD: u32 = 1;
    const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
    let (Object { bias, segments, count, .. }, word) = (&*object, &mut *word.cast::<usize>());
    let segments = core::slice::from_raw_parts(*segments, usize::from(*count));
    let of_kind = |kind| segments.iter().filter(move |it| it.kind == kind);
    let holds = of_kind(PT_LOAD).any(|it| word.wrapping_sub(bias + it.address) < it.size);
    if holds {
        *word = of_kind(PT_GNU_EH_FRAME).next().map_or(0, |it| bias + it.address);
    }
    holds.into()
}
