//! Fields of a memory access.

use skidless_perfdata::SampleType;
use skidless_pmu::sample::{DataSource, Operation};

use super::Kind::{Address, Text, Unsigned};
use super::{Field, Key, Role};
use crate::memory::{Access, CACHE_LINE};

const SMALLEST_PAGE: u64 = 4096;

/// The raw data of an IBS sample holds the same.
fn or_raw(needs: SampleType) -> SampleType {
    needs | SampleType::RAW
}

fn of_access(
    name: &str,
    about: &'static str,
    (kind, needs): (super::Kind, SampleType),
    read: fn(&Access) -> Option<u64>,
) -> Field {
    let key = if kind == Address { Key::Address } else { Key::Unsigned };
    Field::of_sample(name, about, kind, move |sample, resolver| {
        read(resolver.access(sample)).map(key)
    })
    .needing(or_raw(needs))
    .live()
}

/// `spell` is given only sources of which `is_known` holds.
fn of_source(
    name: &'static str,
    about: &'static str,
    is_known: fn(DataSource) -> bool,
    spell: fn(DataSource) -> String,
) -> Field {
    Field::of_sample(name, about, Text, move |sample, resolver| {
        let source = resolver.access(sample).source.filter(|&it| is_known(it))?;
        Some(resolver.text((name, source.0), || spell(source)))
    })
    .needing(or_raw(SampleType::DATA_SRC))
    .live()
}

pub(super) fn fields() -> Vec<Field> {
    places()
        .into_iter()
        .chain(sources())
        .map(Field::of_data)
        .chain(measures())
        .chain([allocation_site()])
        .collect()
}

fn allocation_site() -> Field {
    let about = "the line that allocated the heap object which is touched (record --heap)";
    Field::of_sample("alloc_site", about, Text, |sample, resolver| resolver.allocation_site(sample))
        .titled("Allocation Site")
        .role(Role::SourceLine)
        .needing(SampleType::TRANSACTION)
        .of_data()
}

fn places() -> Vec<Field> {
    let address = (Address, SampleType::ADDR);
    vec![
        of_access("addr", "the data's address (record -d)", address, |access| access.address),
        Field::of_sample(
            "symbol_daddr",
            "the static data, as variable.member[index], or else its address",
            Text,
            |sample, resolver| {
                resolver.access(sample).address.map(|it| resolver.variable(sample, it))
            },
        )
        .titled("Data Symbol")
        .needing(or_raw(SampleType::ADDR)),
        Field::of_sample(
            "dso_daddr",
            "the mapping that holds the data",
            Text,
            |sample, resolver| {
                resolver.access(sample).address.map(|it| Key::Binary(resolver.holder(sample, it)))
            },
        )
        .titled("Data Object")
        .role(Role::Binary)
        .needing(or_raw(SampleType::ADDR)),
        of_access("dcacheline", "the address of the data's cache line", address, |access| {
            Some(access.address? / CACHE_LINE * CACHE_LINE)
        }),
        of_access("page", "the address of the data's page", address, |access| {
            let size = access.page_size.unwrap_or(SMALLEST_PAGE);
            Some(access.address? / size * size)
        }),
        of_access(
            "phys_daddr",
            "the data's physical address (record --phys-data)",
            (Address, SampleType::PHYS_ADDR),
            |access| access.physical_address,
        )
        .also_named(&["phys_addr"]),
        of_access(
            "data_page_size",
            "the size in bytes of the data's page (record --data-page-size)",
            (Unsigned, SampleType::DATA_PAGE_SIZE),
            |access| access.page_size,
        ),
    ]
}

fn sources() -> Vec<Field> {
    vec![
        Field::of_sample("op", "LOAD, STORE, PFETCH or EXEC", Text, |sample, resolver| {
            let operation = resolver.access(sample).operation?;
            Some(resolver.text(("op", operation as u64), || match operation {
                Operation::Load => "LOAD",
                Operation::Store => "STORE",
                Operation::Prefetch => "PFETCH",
                Operation::Execute => "EXEC",
            }))
        })
        .needing(or_raw(SampleType::DATA_SRC | SampleType::ADDR))
        .live(),
        of_source(
            "mem",
            "the level of the memory hierarchy, as in `L3 hit`",
            |source| source.level().is_some(),
            |source| source.mem_text().to_string().trim_end().into(),
        )
        .titled("Memory"),
        of_source(
            "snoop",
            "what other caches answered; HitM means that one had modified the line",
            |source| source.snoop().is_some(),
            |source| source.snoop_text().to_string(),
        )
        .titled("Snoop"),
        of_source(
            "tlb",
            "how the address was translated, as in `L2 miss`",
            |source| source.tlb().is_some(),
            |source| source.tlb_text().to_string(),
        )
        .titled("TLB"),
        of_source(
            "locked",
            "whether the access was atomic: Yes or No",
            |source| source.locked().is_some(),
            |source| source.locked_text().into(),
        )
        .titled("Locked"),
        of_source(
            "blocked",
            "what the load waited for from an earlier store: Data or Addr",
            |source| source.blocked().is_some(),
            |source| source.blocked_text().into(),
        )
        .titled("Blocked"),
    ]
}

fn measures() -> Vec<Field> {
    vec![
        Field::of_sample(
            "code_page_size",
            "the size in bytes of the instruction's page (record --code-page-size)",
            Unsigned,
            |sample, _| sample.code_page_size().map(Key::Unsigned),
        )
        .needing(SampleType::CODE_PAGE_SIZE)
        .live(),
        of_access(
            "weight",
            "the access's latency in cycles (record -W)",
            (Unsigned, SampleType::WEIGHT | SampleType::WEIGHT_STRUCT),
            |access| access.latency,
        )
        .also_named(&["local_weight", "weight1"]),
        Field::of_sample(
            "ins_lat",
            "the whole instruction's latency in cycles",
            Unsigned,
            |sample, _| sample.instruction_latency().map(Key::Unsigned),
        )
        .needing(SampleType::WEIGHT_STRUCT)
        .also_named(&["local_ins_lat", "weight2"])
        .live(),
        Field::of_sample(
            "retire_lat",
            "cycles since the previous instruction retired",
            Unsigned,
            |sample, _| sample.retire_latency().map(Key::Unsigned),
        )
        .needing(SampleType::WEIGHT_STRUCT)
        .also_named(&["local_retire_lat", "p_stage_cyc", "local_p_stage_cyc", "weight3"])
        .live(),
    ]
}
