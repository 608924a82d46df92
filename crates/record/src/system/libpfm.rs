//! The vendors' event names, from libpfm4 if it is installed.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use libloading::Library;
use skidless_perfdata::{Attr, EventType};
use skidless_pmu::NamedEvent;

const SUCCESS: c_int = 0;
const USER_AND_KERNEL: c_int = 0x09;
const FOR_PERF_EVENTS: c_int = 1;
const CORE_PMU: c_int = 1;
const UNIT_MASK: c_int = 1;
/// Well above the library's count of PMU models.
const MODELS: c_int = 2000;

#[repr(C)]
struct Encoding {
    attr: *mut u64,
    full_name: *mut *mut c_char,
    size: usize,
    rest: [c_int; 4],
}

/// The library's three information structs begin alike, and differ in the meaning of `numbers`.
#[repr(C)]
struct Info<const TEXTS: usize, const NUMBERS: usize> {
    /// The name and the description come first.
    texts: [*const c_char; TEXTS],
    size: usize,
    numbers: [c_int; NUMBERS],
}

/// `pmu`, `type`, `nevents`, `first_event`, three counts, flags.
type PmuInfo = Info<2, 8>;
/// A code of two, `pmu`, `dtype`, `idx`, `nattrs`, reserved, flags.
type EventInfo = Info<3, 8>;
/// A code of two, `type`, `idx`, `ctrl`, flags, a default of two and its padding.
type AttributeInfo = Info<3, 10>;

#[allow(unsafe_code)]
impl<const TEXTS: usize, const NUMBERS: usize> Info<TEXTS, NUMBERS> {
    /// A size of 0 selects the first version of the struct, which never changes.
    fn filled_by(fill: impl FnOnce(*mut c_void) -> c_int) -> Option<Self> {
        let mut info = Self { texts: [std::ptr::null(); TEXTS], size: 0, numbers: [0; NUMBERS] };
        (fill((&raw mut info).cast()) == SUCCESS).then_some(info)
    }

    fn text(&self, index: usize) -> String {
        let pointer = Some(self.texts[index]).filter(|pointer| !pointer.is_null());
        // SAFETY: the library gave this pointer, to a constant string of its own.
        pointer
            .map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
            .unwrap_or_default()
    }
}

pub struct Libpfm {
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut Encoding) -> c_int,
    pmu_info: unsafe extern "C" fn(c_int, *mut c_void) -> c_int,
    next_event: unsafe extern "C" fn(c_int) -> c_int,
    event_info: unsafe extern "C" fn(c_int, c_int, *mut c_void) -> c_int,
    attribute_info: unsafe extern "C" fn(c_int, c_int, c_int, *mut c_void) -> c_int,
    _keeps_them_loaded: Library,
}

#[allow(unsafe_code)]
impl Libpfm {
    pub fn load() -> Option<Self> {
        // SAFETY: the signatures are those of the library's version 4, which its name promises.
        unsafe {
            let library = Library::new("libpfm.so.4").ok()?;
            let initialize =
                *library.get::<unsafe extern "C" fn() -> c_int>(b"pfm_initialize").ok()?;
            (initialize() == SUCCESS).then_some(Self {
                encode: *library.get(b"pfm_get_os_event_encoding").ok()?,
                pmu_info: *library.get(b"pfm_get_pmu_info").ok()?,
                next_event: *library.get(b"pfm_get_event_next").ok()?,
                event_info: *library.get(b"pfm_get_event_info").ok()?,
                attribute_info: *library.get(b"pfm_get_event_attr_info").ok()?,
                _keeps_them_loaded: library,
            })
        }
    }

    /// The types and configs of the event called `name`, the library's own choice first. A bare name
    /// gets only one type of core's, so each model is asked by its prefix too.
    pub fn encodings(&self, name: &str) -> impl Iterator<Item = Attr> {
        let prefixed = self.core_models().map(move |pmu| format!("{}::{name}", pmu.text(0)));
        [name.to_owned()].into_iter().chain(prefixed).filter_map(|name| self.encode(&name))
    }

    fn encode(&self, name: &str) -> Option<Attr> {
        let (name, mut words) = (CString::new(name).ok()?, [0u64; 32]);
        let mut encoding = Encoding {
            attr: words.as_mut_ptr(),
            full_name: std::ptr::null_mut(),
            size: 0,
            rest: [0; 4],
        };
        // SAFETY: `words` is larger than any attr, and a null `full_name` asks for no allocation.
        let result = unsafe {
            (self.encode)(name.as_ptr(), USER_AND_KERNEL, FOR_PERF_EVENTS, &mut encoding)
        };
        let (kind, config, config1, config2) =
            (EventType(words[0] as u32), words[1], words[7], words[8]);
        (result == SUCCESS).then_some(Attr { kind, config, config1, config2, ..Attr::default() })
    }

    /// The library's models of this machine's cores.
    fn core_models(&self) -> impl Iterator<Item = PmuInfo> {
        // SAFETY: the library checks the number, and fills a struct of this layout.
        let pmus = (0..MODELS)
            .filter_map(|model| PmuInfo::filled_by(|info| unsafe { (self.pmu_info)(model, info) }));
        pmus.filter(|pmu| pmu.numbers[1] == CORE_PMU && pmu.numbers[7] & 1 != 0)
    }

    /// The events of this machine's cores.
    pub fn events(&self) -> Vec<NamedEvent> {
        let present = self.core_models();
        // SAFETY: the library checks the index, and gives -1 after the last.
        let next =
            |&index: &c_int| Some(unsafe { (self.next_event)(index) }).filter(|&next| next >= 0);
        let indices = present.flat_map(|pmu| std::iter::successors(Some(pmu.numbers[3]), next));
        indices.filter_map(|index| self.with_unit_masks(index)).flatten().collect()
    }

    fn with_unit_masks(&self, index: c_int) -> Option<Vec<NamedEvent>> {
        // SAFETY: as in `events`.
        let event = EventInfo::filled_by(|info| unsafe { (self.event_info)(index, 0, info) })?;
        let attribute = |number| {
            // SAFETY: as in `events`.
            AttributeInfo::filled_by(|info| unsafe {
                (self.attribute_info)(index, number, 0, info)
            })
        };
        let named = |name, description| NamedEvent { name, kind: "vendor", description };
        let masks =
            (0..event.numbers[5]).filter_map(attribute).filter(|mask| mask.numbers[2] == UNIT_MASK);
        let masks = Vec::from_iter(
            masks.map(|mask| named(format!("{}.{}", event.text(0), mask.text(0)), mask.text(1))),
        );
        Some(if masks.is_empty() { vec![named(event.text(0), event.text(1))] } else { masks })
    }
}
