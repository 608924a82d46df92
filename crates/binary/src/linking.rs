//! How a program is linked, which decides whether a library can be preloaded into it.

use std::path::Path;

use crate::elf::ElfFile;

pub struct Linking {
    pub is_64_bit: bool,
    /// It starts without the dynamic loader.
    pub is_static: bool,
    file: ElfFile,
}

impl Linking {
    /// `None` unless it is an ELF file that has sections.
    pub fn of(program: &Path) -> Option<Self> {
        let file = ElfFile::open(program).ok().filter(|file| file.has(".text"))?;
        let is_loader = program.file_name()?.as_encoded_bytes().starts_with(b"ld-");
        Some(Self {
            is_64_bit: file.is_64_bit,
            is_static: !file.has(".interp") && !is_loader,
            file,
        })
    }

    /// Whether the name of one of its symbols ends like this.
    pub fn has_symbol(&self, name: &str) -> bool {
        let (names, name) = (self.file.section(".strtab"), format!("{name}\0"));
        names.is_some_and(|it| memchr::memmem::find(it.bytes, name.as_bytes()).is_some())
    }
}
