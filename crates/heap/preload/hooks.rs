//! The functions that take the place of the C library's. C++'s `new` and Rust's system allocator call
//! them.

use core::ffi::{CStr, c_int};
use core::mem::transmute;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::log::{self, Kind};
use crate::protocol::{Obstacle, tag};
use crate::system::*;
use crate::{process, readable, sampled, stack};

/// The definition that one of ours hides.
struct Next {
    name: &'static CStr,
    address: AtomicUsize,
}

macro_rules! next {
    ($($function:ident = $name:literal,)*) => {
        $(static $function: Next = Next { name: $name, address: AtomicUsize::new(0) };)*
        static ALL: &[&Next] = &[$(&$function),*];
    };
}

next! {
    FREE = c"free",
    MALLOC = c"malloc",
    CALLOC = c"calloc",
    REALLOC = c"realloc",
    MEMALIGN = c"memalign",
    ALIGNED_ALLOC = c"aligned_alloc",
    POSIX_MEMALIGN = c"posix_memalign",
    VALLOC = c"valloc",
    PVALLOC = c"pvalloc",
    MAP = c"mmap",
    UNMAP = c"munmap",
    REMAP = c"mremap",
    DLCLOSE = c"dlclose",
}

impl Next {
    /// Fails, as if out of memory, while the definitions are being looked up. glibc's `dlsym`
    /// allocated before version 2.34, and copes with that.
    #[inline(always)]
    unsafe fn call(&self, [a, b, c]: [usize; 3]) -> usize {
        let address = match self.address.load(Relaxed) {
            0 => self.find(),
            known => known,
        };
        let function = transmute::<usize, Option<extern "C" fn(_, _, _) -> usize>>(address);
        function.map_or(0, |function| function(a, b, c))
    }

    #[cold]
    unsafe fn find(&self) -> usize {
        static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
        if !HAS_BEGUN.swap(true, Relaxed) {
            ALL.iter().for_each(|it| it.address.store(look_up(RTLD_NEXT, it.name), Relaxed));
        }
        self.address.load(Relaxed)
    }

    /// An allocator may map memory while it holds its locks, so this never looks anything up.
    unsafe fn call_or(&self, call: Call, [a, b, c, d, e, f]: [usize; 6]) -> usize {
        type Function = extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
        match transmute::<usize, Option<Function>>(self.address.load(Relaxed)) {
            Some(function) => function(a, b, c, d, e, f),
            None => call.for_program([a, b, c, d, e, f]),
        }
    }
}

pub unsafe fn look_up(handle: isize, name: &CStr) -> usize {
    keeping_errno(|| {
        let address = dlsym(handle, name.as_ptr());
        if address == 0 {
            // The first call takes the error, and the second frees its text.
            dlerror();
            dlerror();
        }
        address
    })
}

/// Whether the allocator has an `operator new` that does not come through here.
pub unsafe fn has_own_new() -> bool {
    let object_of = |address| {
        let mut info = [0; 4];
        (dladdr(address, &mut info) != 0).then_some(info[1])
    };
    object_of(look_up(RTLD_NEXT, c"_Znwm")).is_some_and(|it| Some(it) == object_of(MALLOC.find()))
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn() = check_malloc;

/// An executable's own `malloc` hides ours. Addresses cannot show that, since `malloc`'s may be that
/// of an entry in the executable's PLT.
unsafe extern "C" fn check_malloc() {
    let local = local();
    local.depth.update(|it| it + 1);
    MALLOC.find();
    if process::connect() {
        let [malloc, free] = [c"malloc", c"free"].map(|name| {
            transmute::<usize, extern "C" fn(usize) -> usize>(look_up(RTLD_DEFAULT, name))
        });
        local.has_passed_on.set(false);
        free(keeping_errno(|| malloc(1)));
        if !local.has_passed_on.get() {
            process::give_up(Obstacle::OwnMalloc);
        }
    }
    local.depth.update(|it| it - 1);
    // An entry that changes nothing shows the recorder that this program is followed.
    log::note(tag::UNMAP, 0, &[0]);
}

/// `allocate` gives the block's address, or zero.
#[inline(always)]
unsafe fn follow(size: usize, kind: Kind, allocate: impl FnOnce() -> usize) -> usize {
    let local = local();
    let depth = local.depth.replace(local.depth.get() + 1);
    let block = allocate();
    if depth != 0 {
        local.has_passed_on.set(true);
    } else if block != 0 {
        log::allocated(local, block as u64, size as u64, kind, here());
    }
    local.depth.update(|it| it - 1);
    block
}

macro_rules! allocators {
    ($($name:ident($($argument:ident),*) = $next:ident$arguments:tt of $size:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: usize),*) -> usize {
            follow($size, Kind::Block, || $next.call($arguments))
        }
    )*};
}

allocators! {
    malloc(size) = MALLOC[size, 0, 0] of size;
    calloc(count, size) = CALLOC[count, size, 0] of count.wrapping_mul(size);
    memalign(alignment, size) = MEMALIGN[alignment, size, 0] of size;
    aligned_alloc(alignment, size) = ALIGNED_ALLOC[alignment, size, 0] of size;
    valloc(size) = VALLOC[size, 0, 0] of size;
    pvalloc(size) = PVALLOC[size, 0, 0] of size;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: *mut usize, alignment: usize, size: usize) -> c_int {
    let mut error = 0;
    follow(size, Kind::Block, || {
        error = POSIX_MEMALIGN.call([block as usize, alignment, size]) as c_int;
        if error == 0 { *block } else { 0 }
    });
    error
}

/// Call it before the block is freed, since another thread may get the address at once.
#[inline(always)]
unsafe fn forget(block: usize) {
    if sampled::may_hold(block as u64) && sampled::remove(block as u64) {
        log::note(tag::FREE, block as u64, &[]);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: usize, size: usize) -> usize {
    forget(block);
    follow(size, Kind::Block, || REALLOC.call([block, size, 0]))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: usize) {
    if block != 0 {
        forget(block);
        FREE.call([block, 0, 0]);
    }
}

macro_rules! mappers {
    ($($name:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            wanted: usize,
            size: usize,
            protection: c_int,
            flags: c_int,
            file: c_int,
            offset: usize,
        ) -> usize {
            map([wanted, size, protection as usize, flags as usize, file as usize, offset])
        }
    )*};
}

mappers!(mmap, mmap64);

#[inline(always)]
unsafe fn map(arguments @ [_, size, protection, flags, ..]: [usize; 6]) -> usize {
    let start = MAP.call_or(MMAP, arguments);
    if start != MAP_FAILED && process::is_connected() {
        match (flags & MAP_ANONYMOUS, protection) {
            (0, _) => log::note(tag::UNMAP, start as u64, &[size as u64]),
            (_, 0) => _ = follow(size, Kind::Reservation, || start),
            _ => _ = follow(size, Kind::Mapping, || start),
        }
    }
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: usize, size: usize) -> c_int {
    log::note(tag::UNMAP, start as u64, &[size as u64]);
    readable::forget();
    UNMAP.call_or(MUNMAP, [start, size, 0, 0, 0, 0]) as c_int
}

/// It is variadic in C, which passes the arguments in the same registers.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(old: usize, size: usize, new: usize, flags: c_int, to: usize) -> usize {
    let start = REMAP.call_or(MREMAP, [old, size, new, flags as usize, to, 0]);
    if start != MAP_FAILED {
        log::note(tag::REMAP, old as u64, &[size as u64, start as u64, new as u64]);
    }
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: usize) -> c_int {
    let result = DLCLOSE.call([handle, 0, 0]);
    stack::forget_rules();
    result as c_int
}
