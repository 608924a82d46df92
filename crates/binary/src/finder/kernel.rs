//! Finding the symbols of the kernel and its modules.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Finder;
use crate::contents::Contents;
use crate::elf::{self, ElfFile, Placement};
use crate::image::Image;
use crate::origin::Origin;
use crate::{Binary, Unavailable, build_id, cache, file, kallsyms, running};

/// A symbol of the kernel, and the address that it had during the recording.
type Reference<'a> = Option<(&'a str, u64)>;

impl Finder {
    /// The kernel. `reference` is the symbol and address in its mmap record.
    pub fn kernel(
        &self,
        build_id: Option<&[u8]>,
        reference: Reference<'_>,
    ) -> Result<Binary, Unavailable> {
        let id = build_id::known(build_id);
        let known_reference = reference.filter(|&(_, address)| address != 0);
        if let Some(path) = &self.search.paths.kallsyms {
            return from_kallsyms(path, &read_kallsyms(path)?, id, known_reference);
        }
        if let Some(path) = &self.search.paths.vmlinux {
            return self.named_vmlinux(path, id, known_reference);
        }
        if known_reference != reference {
            // There is no telling where the kernel lay on that boot.
            return Err(Unavailable::KernelAddressesHidden);
        }
        if let Some(id) = id {
            if let Some(binary) = self.installed_vmlinux(id, reference) {
                return Ok(binary);
            }
            // The copy may be from another boot, which only the reference makes up for.
            let cached = self.search.cache.as_ref().filter(|_| reference.is_some());
            if let Some((path, text)) = cached.and_then(|cache| cache.kallsyms(id)) {
                return from_kallsyms(&path, &text, Some(id), reference);
            }
        }
        self.running_kernel(id, reference).or_else(|why| {
            let download = id.and_then(|id| self.search.servers.debug_file(id));
            download.and_then(|file| self.with_vmlinux(file, reference)).ok_or(why)
        })
    }

    /// A kernel module, by its path as recorded or its name in brackets.
    pub fn module(
        &self,
        path: &[u8],
        build_id: Option<&[u8]>,
        kernel_build_id: Option<&[u8]>,
    ) -> Result<Binary, Unavailable> {
        let id = build_id::known(build_id);
        let name = running::module_name(&String::from_utf8_lossy(path));
        let path = Path::new(OsStr::from_bytes(path));
        let from_file = self.recorded_or_spare(path, id, std::iter::empty(), elf::open_module);
        let from_file = from_file.map(|file| {
            let placement = Placement::of_module(&file);
            Binary::from_image(Image::new(file, placement, Origin::new(&self.search, path, None)))
        });
        if from_file.as_ref().is_ok_and(|binary| binary.symbol_count() > 0) {
            return from_file;
        }
        self.listed_module(&name, id, build_id::known(kernel_build_id)).map_or(from_file, Ok)
    }

    fn listed_module(
        &self,
        name: &str,
        id: Option<&[u8]>,
        kernel: Option<&[u8]>,
    ) -> Option<Binary> {
        if let Some(path) = &self.search.paths.kallsyms {
            let symbols = kallsyms::module_symbols(&read_kallsyms(path).ok()?, name, None)?;
            return Some(Binary::from_symbols(symbols));
        }
        let loaded = running::loaded_modules().into_iter().find(|module| module.name == name)?;
        let is_same = match id {
            Some(id) => build_id::matches(id, running::module_build_id(name).as_deref()),
            None => is_running(kernel?),
        };
        if !is_same || !self.search.sees_this_machine() {
            return None;
        }
        let text = self.running_kallsyms().ok()?;
        kallsyms::module_symbols(text, name, Some(loaded.address)).map(Binary::from_symbols)
    }

    fn running_kernel(
        &self,
        id: Option<&[u8]>,
        reference: Reference<'_>,
    ) -> Result<Binary, Unavailable> {
        if !self.search.sees_this_machine() || id.is_some_and(|id| !is_running(id)) {
            return Err(Unavailable::OtherKernel);
        }
        let text = self.running_kallsyms()?;
        let agrees = |(name, address)| kallsyms::address_of(text, name) == Some(address);
        if id.is_none() && !reference.is_some_and(agrees) {
            return Err(Unavailable::OtherKernel);
        }
        from_kallsyms(Path::new(running::KALLSYMS), text, id, reference)
    }

    fn running_kallsyms(&self) -> Result<&[u8], Unavailable> {
        let read = || read_kallsyms(Path::new(running::KALLSYMS));
        self.running_kallsyms.get_or_init(read).as_deref().map_err(Unavailable::clone)
    }

    fn named_vmlinux(
        &self,
        path: &Path,
        id: Option<&[u8]>,
        reference: Reference<'_>,
    ) -> Result<Binary, Unavailable> {
        let bytes = Contents::open(path).map_err(|error| Unavailable::unreadable(path, error))?;
        let file = ElfFile::parse_from(path, bytes)?;
        let file = match id {
            Some(id) => file.having_id(id)?,
            None => file,
        };
        self.with_vmlinux(file, reference)
            .ok_or_else(|| Unavailable::unreadable(path, "it lacks the kernel's symbols"))
    }

    fn installed_vmlinux(&self, id: &[u8], reference: Reference<'_>) -> Option<Binary> {
        let release = running::kernel_release();
        let usual = [
            "vmlinux".to_owned(),
            "/boot/vmlinux".to_owned(),
            format!("/boot/vmlinux-{release}"),
            format!("/usr/lib/debug/boot/vmlinux-{release}"),
            format!("/lib/modules/{release}/build/vmlinux"),
            format!("/usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("/usr/lib/debug/boot/vmlinux-{release}.debug"),
        ];
        let origin = Origin::new(&self.search, Path::new(cache::KERNEL), None);
        let mut paths =
            origin.paths_by_id(id).chain(usual.map(|it| self.search.rooted(Path::new(&it))));
        paths.find_map(|path| {
            self.with_vmlinux(ElfFile::open(&path).ok()?.having_id(id).ok()?, reference)
        })
    }

    fn with_vmlinux(&self, file: ElfFile, reference: Reference<'_>) -> Option<Binary> {
        file.entry(".symtab")?;
        let shift = shift(reference, |name| elf::value_of(&file, name))?;
        let origin = Origin::new(&self.search, Path::new(cache::KERNEL), None);
        Some(Binary::from_image(Image::new(file, Placement::Shifted(shift), origin)))
    }
}

fn is_running(id: &[u8]) -> bool {
    build_id::matches(id, running::kernel_build_id().as_deref())
}

/// How far the recorded kernel lay from where a list of its symbols has it.
fn shift(reference: Reference<'_>, listed: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    reference.map_or(Some(0), |(name, recorded)| Some(recorded.wrapping_sub(listed(name)?)))
}

fn read_kallsyms(path: &Path) -> Result<Vec<u8>, Unavailable> {
    let text = file::read(path).map_err(|error| Unavailable::unreadable(path, error))?;
    if kallsyms::lines(&text).next().is_none() {
        return Err(Unavailable::unreadable(path, "it lists no symbols"));
    }
    if kallsyms::is_hidden(&text) { Err(Unavailable::KernelAddressesHidden) } else { Ok(text) }
}

fn from_kallsyms(
    path: &Path,
    text: &[u8],
    id: Option<&[u8]>,
    reference: Reference<'_>,
) -> Result<Binary, Unavailable> {
    let shift = shift(reference, |name| kallsyms::address_of(text, name)).ok_or_else(|| {
        Unavailable::unreadable(path, "it lacks the recording's reference symbol")
    })?;
    Ok(Binary::from_kallsyms(text, shift).with_build_id(id).found_at(PathBuf::from(path)))
}
