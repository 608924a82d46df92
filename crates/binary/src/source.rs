//! From code to source: lines, inlined calls, parameters and variables.

use std::path::Path;

use crate::dwarf::{DebugInfo, Purpose};
use crate::go::GoCode;
use crate::image::Image;
use crate::{
    Binary, ElfAddress, Parameter, Position, SourceFrame, SourceLine, SymbolIndex, SymbolKind,
    Variable,
};

/// How the name begins of the library that `record --heap` preloads. It is none of the user's.
pub const HEAP_LIBRARY: &str = "libskidless-heap";

impl Binary {
    /// The function at `at` and those that it was inlined into, innermost first. Empty without
    /// debug information. For a return address, ask about the byte before it.
    pub fn frames_at(&self, at: Position) -> Vec<SourceFrame> {
        self.frames_at_time(at, u64::MAX)
    }

    /// Like [`Self::frames_at`], with the time that [`Self::symbol_at_time`] takes.
    pub fn frames_at_time(&self, at: Position, time: u64) -> Vec<SourceFrame> {
        let mut frames = match (self.locate(at, Purpose::Lines), self.in_go_code(at)) {
            (Some((debug_info, address)), _) => debug_info.frames_at(address),
            (None, Some((image, code, address))) => code.frames_at(&image.file, address),
            (None, None) => {
                let line = self.jit_code().and_then(|code| code.line_at(at, time));
                Vec::from_iter(line.map(|it| SourceFrame {
                    function: None,
                    line: Some(it),
                    inlined: false,
                    declaration: None,
                }))
            }
        };
        if let Some(outermost) = frames.last_mut().filter(|frame| frame.function.is_none()) {
            outermost.function = self.symbol_at_time(at, time).map(|index| self.name(index).into());
        }
        frames
    }

    /// The line of the innermost frame, which needs only the line table.
    pub fn line_at(&self, at: Position) -> Option<SourceLine> {
        match (self.locate(at, Purpose::Lines), self.in_go_code(at)) {
            (Some((debug_info, address)), _) => debug_info.line_at(address),
            (None, Some((_, code, address))) => code.line_at(address),
            (None, None) => self.jit_code()?.line_at(at, u64::MAX),
        }
    }

    /// Whether any of its code has source lines.
    pub fn has_line_table(&self) -> bool {
        self.image().is_some_and(|image| {
            image.debug_info(Purpose::Lines).is_some() || image.go_code().is_some()
        })
    }

    /// Whether this is one of the system's libraries, or the kernel.
    pub fn is_library(&self) -> bool {
        let is_system = |path: &Path| {
            let folders = ["/usr/lib", "/usr/lib32", "/usr/lib64", "/lib", "/lib32", "/lib64"];
            folders.iter().any(|folder| path.starts_with(folder))
                || path.as_os_str().as_encoded_bytes().starts_with(b"[")
                || path.file_name().is_some_and(|it| it.to_string_lossy().starts_with(HEAP_LIBRARY))
        };
        self.image().is_some_and(|image| is_system(&image.origin.path))
    }

    /// The same, without the programs that are installed among the libraries.
    pub fn is_system_library(&self) -> bool {
        let name = self.image().and_then(|image| image.origin.path.file_name()).unwrap_or_default();
        let name = name.to_string_lossy();
        self.is_library() && (name.contains(".so") || name.starts_with('['))
    }

    /// Whether `file`, a source file of this binary, is of a standard library or a dependency
    /// rather than the user's own.
    pub fn is_library_source(&self, file: &str) -> bool {
        // Distributions build with relative source paths, which say nothing.
        self.is_library()
            || is_library_path(file) && self.own_package().is_none_or(|it| !file.starts_with(it))
    }

    /// `cargo install` and `go install` build a program among the packages that it depends on. Its
    /// own is the folder that has `main`.
    fn own_package(&self) -> Option<&str> {
        let find = || {
            let is_main = |&index: &SymbolIndex| {
                let raw = self.symbol(index).raw_name;
                let is_rusts =
                    || self.name(index).split_once("::").is_some_and(|it| it.1 == "main");
                raw == b"main.main" || memchr::memmem::find(raw, b"4main").is_some() && is_rusts()
            };
            let main = (0..self.symbol_count() as u32).map(SymbolIndex).find(is_main)?;
            package_folder(&self.frames_at(self.symbol(main).start).pop()?.line?.file)
        };
        self.image()?.own_package.get_or_init(find).as_deref()
    }

    fn in_go_code(&self, at: Position) -> Option<(&Image, &GoCode, ElfAddress)> {
        let image = self.image()?;
        Some((image, image.go_code()?, image.address_of(at)?))
    }

    /// The parameters of the function whose first instruction is at `entry`, in their order.
    /// `None` without debug information, and anywhere but at an entry.
    pub fn parameters_at(&self, entry: Position) -> Option<Vec<Parameter>> {
        let (debug_info, address) = self.locate(entry, Purpose::Locations)?;
        // A copy such as `work.isra.0` or `work.constprop.0` has its parameters rearranged.
        let is_clone = self.symbol_at(entry).is_some_and(|index| {
            let raw_name = String::from_utf8_lossy(self.symbol(index).raw_name);
            [".isra.", ".constprop.", ".part.", ".specialized."]
                .iter()
                .any(|it| raw_name.contains(it))
        });
        debug_info.parameters_at(address, self.machine().filter(|_| !is_clone))
    }

    /// The part of a global or static variable that lies at `address`, which may be in `.bss`.
    /// Without debug information it is the data symbol.
    pub fn variable_at(&self, address: ElfAddress) -> Option<Variable> {
        let at = self.position_of(address)?;
        let described = self.locate(at, Purpose::Lines).and_then(|(it, _)| it.variable_at(address));
        let variable = described.or_else(|| self.data_symbol_at(at))?;
        Some(Variable { name: self.qualified(variable.name, at), ..variable })
    }

    /// The name of the static variable at `at`, told apart from its namesakes.
    pub(crate) fn qualified(&self, name: String, at: Position) -> String {
        match self.qualifier_of_data(at) {
            Some(qualifier) => format!("{qualifier}::{name}"),
            None => name,
        }
    }

    /// For a static variable that has namesakes: its file, or else its place among them.
    fn qualifier_of_data(&self, at: Position) -> Option<String> {
        let index = self.symbol_at(at).filter(|&it| self.symbol(it).kind == SymbolKind::Data)?;
        let (file, others) = (self.symbol_file(index)?, self.namesakes(index));
        let alike = Vec::from_iter(others.iter().filter(|&&it| self.symbol_file(it) == Some(file)));
        let number = 1 + alike.iter().filter(|&&&it| it < index).count();
        (!others.is_empty())
            .then(|| if alike.is_empty() { file.into() } else { format!("{file}#{number}") })
    }

    /// The data symbol at `at`, for a binary such as the kernel's list that has no ELF addresses.
    pub fn data_symbol_at(&self, at: Position) -> Option<Variable> {
        let index = self.symbol_at(at).filter(|&it| self.symbol(it).kind == SymbolKind::Data)?;
        let offset = at.0 - self.symbol(index).start.0;
        Some(Variable { name: self.name(index).to_owned(), member: String::new(), offset })
    }

    fn locate(&self, at: Position, purpose: Purpose) -> Option<(&DebugInfo, ElfAddress)> {
        let address = self.address_of(at)?;
        Some((self.image()?.debug_info(purpose)?, address))
    }
}

/// The folder of the downloaded package that `file` is in, with its last slash.
fn package_folder(file: &str) -> Option<String> {
    // After each mark, this many folders lead to the package. Go's ends in its version.
    let marks = [("/registry/src/", 2), ("/git/checkouts/", 2), ("@v", 1)];
    marks.into_iter().find_map(|(mark, folders)| {
        let start = file.find(mark)? + mark.len();
        let (end, _) = file[start..].match_indices('/').nth(folders - 1)?;
        Some(file[..=start + end].into())
    })
}

fn is_library_path(file: &str) -> bool {
    const STARTS: &[&str] = &[
        "/usr/include/",
        "/usr/local/include/",
        "/usr/lib/",
        "/usr/lib64/",
        "/usr/src/debug/",
        "/usr/src/rustc-",
        "/usr/local/go/",
        "/usr/share/go",
        "/rustc/",
        "/rust/deps/",
        "/nix/store/",
        "node:",
        "<autogenerated>",
    ];
    const PARTS: &[&str] = &[
        "/include/c++/",
        "/usr/include/",
        "/lib/gcc/",
        "/lib/gcc-cross/",
        "/lib/clang/",
        "/libstdc++-v3/",
        "/libgcc/",
        "/glibc-",
        "/sysdeps/",
        "/lib/rustlib/",
        "cargo/registry/",
        "cargo/git/checkouts/",
        "/registry/src/index.",
        "/pkg/mod/",
        "/go/src/runtime/",
        "/node_modules/",
        "/<autogenerated>",
    ];
    STARTS.iter().any(|it| file.starts_with(it)) || PARTS.iter().any(|it| file.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_told_from_the_users_code() {
        for file in [
            "/usr/include/c++/12/bits/stl_tree.h",
            "/opt/llvm/lib/clang/18/include/emmintrin.h",
            "./string/../sysdeps/x86_64/multiarch/memmove-vec-unaligned-erms.S",
            "/rustc/59807616e/library/core/src/ptr/mod.rs",
            "/home/me/.cargo/registry/src/index-1949/memchr-2.7.4/src/lib.rs",
            "/home/me/go/pkg/mod/golang.org/x/sys@v0.1.0/unix/syscall.go",
        ] {
            assert!(is_library_path(file), "{file}");
        }
        for file in ["/home/me/app/include/tree.h", "/usr/src/app/src/main.rs", "./lib/parse.c"] {
            assert!(!is_library_path(file), "{file}");
        }
    }
}
