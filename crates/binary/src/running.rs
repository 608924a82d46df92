//! What a recorder needs to know about the running kernel and its processes.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::contents::Contents;
use crate::elf::{ElfFile, read_from_process};
use crate::kallsyms::{self, Line};
use crate::{build_id, file};

pub(crate) const KALLSYMS: &str = "/proc/kallsyms";

/// The id that a process sees for itself, and so names its perf map by.
pub fn pid_in_container(pid: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let pids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    pids.split_whitespace().last()?.parse().ok()
}

/// The build id of a deleted file that the process has mapped as `path`.
pub fn build_id_in_process(pid: u32, path: &[u8]) -> Option<Vec<u8>> {
    ElfFile::parse(Contents::Memory(read_from_process(pid, path)?))?.build_id
}

/// Where the kernel lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelText {
    /// The symbol at `start`, from which a reader works out how far the kernel was moved at boot.
    pub reference: &'static str,
    pub start: u64,
    pub end: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    pub name: String,
    pub path: Option<PathBuf>,
    /// Zero if the kernel hides its addresses.
    pub address: u64,
    pub size: u64,
    pub build_id: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vdso {
    pub image: Vec<u8>,
    pub build_id: Option<Vec<u8>>,
}

pub fn kernel_build_id() -> Option<Vec<u8>> {
    build_id::in_notes_file(Path::new("/sys/kernel/notes"))
}

/// `None` if the kernel hides its addresses. The kernel takes tens of milliseconds to list its
/// symbols, and its end is listed late.
pub fn kernel_text() -> Option<KernelText> {
    kernel_reference()?;
    kernel_text_in(&file::read(Path::new(KALLSYMS)).ok()?)
}

/// The same with the size from a list of this kernel's symbols, which may be of an earlier boot.
pub(crate) fn kernel_text_in(list: &[u8]) -> Option<KernelText> {
    let (reference, start) = kernel_reference()?;
    let end = ["_edata", "_etext"].iter().find_map(|name| kallsyms::address_of(list, name))?;
    let size = end.checked_sub(kallsyms::address_of(list, reference)?)?;
    Some(KernelText { reference, start, end: start.checked_add(size)? })
}

/// `_text`, or `_stext` on a kernel that does not list it. Neither is far from the top of the list.
pub(crate) fn kernel_reference() -> Option<(&'static str, u64)> {
    let mut found = None;
    for line in BufReader::new(File::open(KALLSYMS).ok()?).split(b'\n') {
        let line = line.ok()?;
        let Some(line) = Line::parse(&line) else { continue };
        match (line.name, found) {
            (b"_text" | b"_stext", _) if line.address == 0 => return None,
            (b"_text", _) => return Some(("_text", line.address)),
            (b"_stext", _) => found = Some(("_stext", line.address)),
            (_, Some((_, start))) if line.address > start => break,
            _ => {}
        }
    }
    found
}

/// The loaded modules.
pub fn modules() -> Vec<Module> {
    let mut modules = loaded_modules();
    if modules.is_empty() {
        return modules;
    }
    let folder = Path::new("/lib/modules").join(kernel_release());
    let dependencies = std::fs::read_to_string(folder.join("modules.dep")).unwrap_or_default();
    let files = dependencies.lines().filter_map(|line| line.split(':').next());
    let files: HashMap<_, _> = files.map(|file| (module_name(file), file)).collect();
    for module in &mut modules {
        module.path = files.get(&module.name).map(|file| folder.join(file));
        module.build_id = module_build_id(&module.name);
    }
    modules
}

/// The modules without their paths and build ids.
pub(crate) fn loaded_modules() -> Vec<Module> {
    let list = std::fs::read_to_string("/proc/modules").unwrap_or_default();
    list.lines().filter_map(parse_module).collect()
}

fn parse_module(line: &str) -> Option<Module> {
    let mut fields = line.split(' ');
    let (name, size) = (fields.next()?.to_owned(), fields.next()?.parse().ok()?);
    let address = u64::from_str_radix(fields.nth(3)?.strip_prefix("0x")?, 16).ok()?;
    Some(Module { name, path: None, address, size, build_id: None })
}

pub(crate) fn module_build_id(name: &str) -> Option<Vec<u8>> {
    build_id::in_notes_file(&Path::new("/sys/module").join(name).join("notes/.note.gnu.build-id"))
}

/// The kernel's name for the module at `path`, which may also be a name in brackets.
pub(crate) fn module_name(path: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or(path).trim_matches(['[', ']']);
    file.split(".ko").next().unwrap_or(file).replace('-', "_")
}

/// As `uname -r` prints it.
pub fn kernel_release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// The vDSO of this process, which every process of the same word size shares.
pub fn vdso() -> Option<Vdso> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.split_whitespace().nth(5) == Some("[vdso]"))?;
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let [start, end] = [start, end].map(|address| usize::from_str_radix(address, 16).ok());
    let (first_byte, size) = (std::ptr::with_exposed_provenance::<u8>(start?), end? - start?);
    // SAFETY: the kernel keeps this range mapped, readable and unchanged while the process lives.
    // `/proc/self/mem` would do without `unsafe`, but a program with file capabilities cannot open it.
    #[allow(unsafe_code)]
    let image = unsafe { std::slice::from_raw_parts(first_byte, size) }.to_vec();
    Some(Vdso { build_id: ElfFile::parse(Contents::Memory(image.clone()))?.build_id, image })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_are_parsed_and_named() {
        let module = parse_module("kvm_amd 155648 0 - Live 0xffffffffc0a3b000 (OE)").unwrap();
        assert_eq!((&*module.name, module.size), ("kvm_amd", 155_648));
        assert_eq!(module.address, 0xffff_ffff_c0a3_b000);
        assert_eq!(module_name("kernel/arch/x86/kvm/kvm-amd.ko.zst"), "kvm_amd");
        assert_eq!(module_name("[kvm_amd]"), "kvm_amd");
    }
}
