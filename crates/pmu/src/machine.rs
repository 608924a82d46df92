//! A machine as plain data, read from the sysfs and procfs under a root.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use skidless_perfdata::EventType;

/// Everything about a machine and its user that decides what can be sampled.
#[derive(Clone, Debug)]
pub struct Machine {
    pub kernel: KernelVersion,
    pub cpu: Cpu,
    pub online_cpus: Vec<u32>,
    /// Sorted by name.
    pub pmus: Vec<Pmu>,
    /// `None` on a kernel without perf events.
    pub paranoid: Option<i64>,
    /// The user has CAP_PERFMON or CAP_SYS_ADMIN, outside any user namespace.
    pub privileged: bool,
    /// The user has CAP_SYS_ADMIN, which Debian's and Ubuntu's kernels demand above level 2.
    pub is_admin: bool,
    pub is_virtual: bool,
    pub max_sample_rate: u64,
    pub max_stack: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelVersion(pub u32, pub u32);

impl fmt::Display for KernelVersion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Linux {}.{}", self.0, self.1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Intel,
    Amd,
    Arm,
    Other,
}

/// The first processor in `/proc/cpuinfo`.
#[derive(Clone, Debug)]
pub struct Cpu {
    pub vendor: Vendor,
    pub name: Option<String>,
    /// As perf's CPUID feature has it.
    pub id: Option<String>,
    pub family: u32,
    pub model: u32,
    flags: String,
}

/// A folder under `/sys/bus/event_source/devices`.
#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub kind: EventType,
    /// It counts the work of CPU cores, and takes the generic events.
    pub is_core: bool,
    /// The only CPUs on which it can be opened.
    pub cpus: Option<Vec<u32>>,
    /// Where each term goes, such as `config:0-7`.
    pub formats: BTreeMap<String, String>,
    /// Named events, with their `.scale` and `.unit` entries.
    pub aliases: BTreeMap<String, String>,
    pub caps: BTreeMap<String, String>,
}

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;

impl Machine {
    /// `root` is `/` for the running machine. What cannot be read is taken to be absent.
    pub fn read(root: &Path) -> Self {
        let text = |path: &str| trimmed(&root.join(path));
        let setting = |name: &str| text(&format!("proc/sys/kernel/{name}"));
        let number = |name, default| setting(name).and_then(|n| n.parse().ok()).unwrap_or(default);
        let release = setting("osrelease").unwrap_or_default();
        let mut parts = release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        let mut part = || parts.next().and_then(Result::ok).unwrap_or(0);
        let devices = fs::read_dir(root.join("sys/bus/event_source/devices"));
        let devices = devices.into_iter().flatten().flatten();
        let mut pmus = Vec::from_iter(devices.filter_map(|device| Pmu::read(&device.path())));
        pmus.sort_by(|a, b| a.name.cmp(&b.name));
        let cpu = Cpu::read(root);
        let online = text("sys/devices/system/cpu/online").and_then(|list| parse_cpu_list(&list));
        // Arm has no CPU flag for this, so its firmware's name for the machine has to do.
        let is_guest = |name: String| ["KVM", "QEMU", "Virtual"].iter().any(|n| name.contains(n));
        let capabilities = capabilities(root).unwrap_or(0);
        Self {
            kernel: KernelVersion(part(), part()),
            is_virtual: cpu.has("hypervisor")
                || text("sys/class/dmi/id/product_name").is_some_and(is_guest),
            cpu,
            online_cpus: online.unwrap_or_else(|| vec![0]),
            pmus,
            paranoid: setting("perf_event_paranoid").and_then(|level| level.parse().ok()),
            privileged: capabilities & (CAP_SYS_ADMIN | CAP_PERFMON) != 0,
            is_admin: capabilities & CAP_SYS_ADMIN != 0,
            max_sample_rate: number("perf_event_max_sample_rate", 100_000),
            max_stack: number("perf_event_max_stack", 127),
        }
    }

    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus.iter().find(|pmu| pmu.name == name)
    }

    /// Several on a hybrid CPU, the big cores first.
    pub fn core_pmus(&self) -> Vec<&Pmu> {
        let mut cores = Vec::from_iter(self.pmus.iter().filter(|pmu| pmu.is_core));
        cores.sort_by_key(|pmu| pmu.kind.0);
        cores
    }

    pub(crate) fn kernel_is_at_least(&self, major: u32, minor: u32) -> bool {
        self.kernel >= KernelVersion(major, minor)
    }
}

/// Capabilities inside a user namespace count for nothing with perf events.
fn capabilities(root: &Path) -> Option<u64> {
    let map = trimmed(&root.join("proc/self/uid_map"));
    if map.is_some_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"])) {
        return None;
    }
    let status = trimmed(&root.join("proc/self/status"))?;
    let mask = status.lines().find_map(|line| line.strip_prefix("CapEff:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

impl Cpu {
    fn read(root: &Path) -> Self {
        // Only the first entry: the kernel takes long to print those of a large machine.
        let file = File::open(root.join("proc/cpuinfo")).into_iter();
        let lines = file.flat_map(|file| BufReader::new(file).lines()).map_while(Result::ok);
        let entry = |line: String| {
            line.split_once(':').map(|(key, value)| (key.trim().into(), value.trim().into()))
        };
        let mut entries: BTreeMap<String, String> = lines.map_while(entry).collect();
        let number = |key| entries.get(key).and_then(|value| value.parse().ok()).unwrap_or(0);
        let (family, model, stepping) = (number("cpu family"), number("model"), number("stepping"));
        let maker = entries.remove("vendor_id");
        let vendor = match maker.as_deref() {
            Some("GenuineIntel") => Vendor::Intel,
            Some("AuthenticAMD" | "HygonGenuine") => Vendor::Amd,
            _ if entries.contains_key("CPU implementer") => Vendor::Arm,
            _ => Vendor::Other,
        };
        let midr = "sys/devices/system/cpu/cpu0/regs/identification/midr_el1";
        let id = maker.map(|maker| format!("{maker},{family},{model},{stepping}"));
        Self {
            vendor,
            name: entries.remove("model name"),
            id: id.or_else(|| trimmed(&root.join(midr))),
            family,
            model,
            flags: entries.remove("flags").unwrap_or_default(),
        }
    }

    pub(crate) fn has(&self, flag: &str) -> bool {
        self.flags.split(' ').any(|present| present == flag)
    }

    /// The generation of an AMD core. Zen 1 counts as Zen 2, and later cores as Zen 5.
    pub(crate) fn zen(&self) -> Option<u32> {
        match (self.vendor, self.family, self.model) {
            (Vendor::Amd, 0x17 | 0x18, _) => Some(2),
            (Vendor::Amd, 0x19, 0x00..=0x0f | 0x20..=0x5f) => Some(3),
            (Vendor::Amd, 0x19, _) => Some(4),
            (Vendor::Amd, 0x1a.., _) => Some(5),
            _ => None,
        }
    }
}

impl Pmu {
    fn read(folder: &Path) -> Option<Self> {
        let name = folder.file_name()?.to_str()?.to_owned();
        // A hybrid model lists both types of core even if it has none of one type.
        if trimmed(&folder.join("cpus")).is_some_and(|list| list.is_empty()) {
            return None;
        }
        let cpus = |file| parse_cpu_list(&trimmed(&folder.join(file))?);
        let files = |subfolder| {
            let entries = fs::read_dir(folder.join(subfolder)).into_iter().flatten().flatten();
            let read = |entry: fs::DirEntry| {
                Some((entry.file_name().into_string().ok()?, trimmed(&entry.path())?))
            };
            entries.filter_map(read).collect()
        };
        Some(Self {
            kind: EventType(trimmed(&folder.join("type"))?.parse().ok()?),
            is_core: name == "cpu" || cpus("cpus").is_some(),
            cpus: cpus("cpus").or_else(|| cpus("cpumask")),
            formats: files("format"),
            aliases: files("events"),
            caps: files("caps"),
            name,
        })
    }

    /// A capability's value, or 0.
    pub fn cap(&self, name: &str) -> u64 {
        self.caps.get(name).and_then(|value| crate::syntax::parse_number(value)).unwrap_or(0)
    }

    pub(crate) fn is_ibs(&self) -> bool {
        self.name.starts_with("ibs_")
    }

    /// The names of its events.
    pub(crate) fn events(&self) -> impl Iterator<Item = &String> {
        self.aliases.keys().filter(|name| !name.contains('.'))
    }
}

fn trimmed(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim().to_owned())
}

/// Parses a list such as `0,2-5` into sorted numbers.
pub fn parse_cpu_list(text: &str) -> Option<Vec<u32>> {
    let mut cpus = std::collections::BTreeSet::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (first.parse::<u16>().ok()?, last.parse::<u16>().ok()?);
        if first > last {
            return None;
        }
        cpus.extend(u32::from(first)..=u32::from(last));
    }
    Some(cpus.into_iter().collect())
}
