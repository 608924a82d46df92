//! One reading of PEBS fields, IBS registers, page faults and watchpoints.

use skidless_perfdata::{Attr, EventType, Part};
use skidless_pmu::sample::{DataSource, Operation};

use crate::Sample;
use crate::ibs::Decoder;

/// The software events that count page faults: all, minor and major.
const PAGE_FAULTS: [u64; 3] = [2, 5, 6];
const WATCH_READS: u32 = 1;
const WATCH_WRITES: u32 = 2;

/// What a sample says about a memory access. Whatever it does not say is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub operation: Option<Operation>,
    pub address: Option<u64>,
    pub physical_address: Option<u64>,
    pub page_size: Option<u64>,
    /// In bytes. For a watchpoint it is the size of what is watched.
    pub width: Option<u64>,
    /// Some of its parts may still be unknown.
    pub source: Option<DataSource>,
    /// In cycles.
    pub latency: Option<u64>,
}

impl Access {
    pub fn is_known(&self) -> bool {
        self.address.is_some() || self.source.is_some() || self.latency.is_some()
    }
}

/// The kernel writes zero for what it does not know.
fn nonzero(value: u64) -> Option<u64> {
    (value != 0).then_some(value)
}

fn says_anything(source: &DataSource) -> bool {
    source.operation().is_some()
        || source.level().is_some()
        || source.snoop().is_some()
        || source.tlb().is_some()
}

fn is_page_fault(attr: &Attr) -> bool {
    attr.kind == EventType::SOFTWARE && PAGE_FAULTS.contains(&attr.config)
}

impl Sample<'_> {
    #[inline]
    pub fn memory(&self) -> Access {
        let Some(registers) = self.ibs() else {
            return match self.attr().kind {
                EventType::BREAKPOINT => self.watched_access(),
                _ => self.recorded_access(),
            };
        };
        // The registers win, since the kernel's reading of them is wrong on some CPUs.
        registers.memory().map_or_else(Access::default, |memory| Access {
            operation: DataSource(memory.data_source).operation(),
            address: memory.address,
            physical_address: memory.physical_address,
            page_size: self.supplied(Part::DataPageSize).or(registers.dc_page_size()),
            width: registers.mem_width(),
            source: Some(DataSource(memory.data_source)),
            latency: memory.weight,
        })
    }

    #[inline]
    fn recorded_access(&self) -> Access {
        let source = self.word(Part::DataSource).map(DataSource).filter(says_anything);
        Access {
            operation: source.and_then(DataSource::operation),
            // A fault on a null pointer does have the address 0.
            address: self.word(Part::Address).filter(|&it| it != 0 || is_page_fault(self.attr())),
            physical_address: self.supplied(Part::PhysicalAddress),
            page_size: self.supplied(Part::DataPageSize),
            width: None,
            source,
            latency: self.weight().and_then(|weight| nonzero(weight.value)),
        }
    }

    fn watched_access(&self) -> Access {
        let operation = match self.attr().bp_type & (WATCH_READS | WATCH_WRITES) {
            0 => return Access::default(),
            WATCH_READS => Some(Operation::Load),
            WATCH_WRITES => Some(Operation::Store),
            _ => None,
        };
        let recorded = self.recorded_access();
        let address = recorded.address.or(self.attr().watched_address());
        Access { operation, address, width: nonzero(self.attr().config2), ..recorded }
    }

    #[inline]
    fn supplied(&self, part: Part) -> Option<u64> {
        self.word(part).and_then(nonzero)
    }

    /// Cycles from the instruction's issue until its result was ready.
    pub fn instruction_latency(&self) -> Option<u64> {
        let latency = nonzero(self.weight()?.extra?.0.into())?;
        // IBS puts the cycles from tagging to retirement there.
        Decoder::unit_of(self.attr(), &self.input.metadata.features).is_none().then_some(latency)
    }

    /// Cycles between the retirement of the previous instruction and this one's.
    pub fn retire_latency(&self) -> Option<u64> {
        nonzero(self.weight()?.extra?.1.into())
    }

    pub fn code_page_size(&self) -> Option<u64> {
        self.supplied(Part::CodePageSize)
    }
}
