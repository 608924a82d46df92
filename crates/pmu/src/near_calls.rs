//! How each Intel core encodes `BR_INST_RETIRED.NEAR_CALL`, from Intel's lists of events.
//!
//! The event is not architectural: one core's unit mask selects other branches on another. Arguments
//! read at those branches would be invented, so a CPU that is not listed here gets no encoding.

use skidless_perfdata::Attr;

const LARGE: u64 = 0x02c4;
const SMALL: u64 = 0xf9c4;
/// Both types of core, from Panther Lake and Clearwater Forest on.
const UNIFIED: u64 = 0x30c4;
/// The event, its unit mask, and the second unit mask of Lunar Lake and later.
const SELECTOR: u64 = 0xff00_0000_ffff;

/// The config for the PMU called `pmu` on an Intel CPU.
pub(crate) fn near_call_config(family: u32, model: u32, pmu: &str) -> Option<u64> {
    Some(match (family, model) {
        // Nehalem to Broadwell.
        (6, 0x1a | 0x1e | 0x1f | 0x2e | 0x25 | 0x2c | 0x2f | 0x2a | 0x2d | 0x3a | 0x3e) => LARGE,
        (6, 0x3c | 0x3f | 0x45 | 0x46 | 0x3d | 0x47 | 0x4f | 0x56) => LARGE,
        // Skylake to Granite Rapids.
        (6, 0x4e | 0x5e | 0x55 | 0x8e | 0x9e | 0xa5 | 0xa6 | 0x6a | 0x6c | 0x7d | 0x7e) => LARGE,
        (6, 0x8c | 0x8d | 0xa7 | 0x8f | 0xcf | 0xad | 0xae) => LARGE,
        // Silvermont to Crestmont, and Xeon Phi.
        (6, 0x37 | 0x4a | 0x4c | 0x4d | 0x5a | 0x5c | 0x5f | 0x7a | 0x86 | 0x96 | 0x9c) => SMALL,
        (6, 0xbe | 0xaf | 0xb6 | 0x57 | 0x85) => SMALL,
        // Alder Lake to Arrow Lake.
        (6, 0x97 | 0x9a | 0xb7 | 0xba | 0xbf | 0xaa | 0xac | 0xb5 | 0xbd | 0xc5 | 0xc6) => {
            if ["cpu_atom", "cpu_lowpower"].contains(&pmu) { SMALL } else { LARGE }
        }
        // Panther Lake, Clearwater Forest and Nova Lake.
        (6, 0xcc | 0xd5 | 0xe5 | 0xdd) | (18, 1 | 3) => UNIFIED,
        _ => return None,
    })
}

/// Whether an event of a core's PMU is known to count near calls. `cpu_id` is as in perf's header:
/// `GenuineIntel,6,85,4`.
pub fn counts_near_calls(attr: &Attr, cpu_id: Option<&str>, pmu: &str) -> bool {
    let config = || {
        let mut numbers = cpu_id?.strip_prefix("GenuineIntel,")?.split(',').map(str::parse);
        near_call_config(numbers.next()?.ok()?, numbers.next()?.ok()?, pmu)
    };
    config() == Some(attr.config & SELECTOR)
}
