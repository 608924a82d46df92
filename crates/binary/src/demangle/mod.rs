//! Names as people write them.

mod other_languages;
mod system;

use std::borrow::Cow;
use std::hash::{BuildHasher, Hasher};

use cpp_demangle::DemangleOptions;

/// C++ without parameters and return type, Rust without its hash, D, OCaml and Java.
pub(crate) fn demangle(raw: &[u8]) -> Cow<'_, str> {
    spell(raw, false)
}

pub(crate) fn with_parameters(raw: &[u8]) -> Cow<'_, str> {
    spell(raw, true)
}

/// The hash that ends a Rust name in the older mangling scheme.
pub fn rust_hash(name: &str) -> Option<&str> {
    let (_, hash) = name.rsplit_once("::h")?;
    (hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hash)
}

fn spell(raw: &[u8], in_full: bool) -> Cow<'_, str> {
    // The strict check is several times faster.
    let text = str::from_utf8(raw).map_or_else(|_| String::from_utf8_lossy(raw), Cow::Borrowed);
    if !(text.starts_with("_Z") || text.starts_with("_R")) {
        return other_languages::demangle(&text).map_or(text, Cow::Owned);
    }
    let (mangled, version) = text.split_once('@').unwrap_or((&text, ""));
    let rust = rust(mangled).map(|it| if in_full { it.to_string() } else { format!("{it:#}") });
    match rust.or_else(|| cpp(mangled, in_full)) {
        Some(name) if version == "plt" => Cow::Owned(name + "@plt"),
        Some(name) => Cow::Owned(name),
        None => text,
    }
}

fn rust(mangled: &str) -> Option<rustc_demangle::Demangle<'_>> {
    // The legacy scheme is a subset of C++'s; only the hash at its end tells them apart.
    let is_hash = |(at, _)| {
        let after = mangled.as_bytes().get(at + 3..at + 20);
        matches!(after, Some([hash @ .., b'E']) if hash.iter().all(u8::is_ascii_hexdigit))
    };
    if !mangled.starts_with("_R") && !mangled.rmatch_indices("17h").any(is_hash) {
        return None;
    }
    rustc_demangle::try_demangle(mangled).ok()
}

fn cpp(mangled: &str, with_parameters: bool) -> Option<String> {
    // Like perf, count clones such as `.cold` and `.isra.0` under the function's own name.
    let function = mangled.split('.').next()?;
    let options = DemangleOptions::new().no_return_type();
    let options = if with_parameters { options } else { options.no_params() };
    let attempt =
        |text: &str| cpp_demangle::Symbol::new(text).ok()?.demangle_with_options(&options).ok();
    // What the demangler cannot read is mostly an expression in the signature, which is not shown.
    // The name before it ends at one of the first `E`s.
    let mut names = function.match_indices('E').take(32).map(|(end, _)| &function[..=end]);
    let own = attempt(function).or_else(|| names.find_map(attempt));
    own.or_else(|| system::cpp(function, with_parameters))
}

/// False where the file that a local symbol is listed under says nothing about it. For Rust that is
/// a codegen unit, and a clone of a C++ function is local even if the function is not.
pub(crate) fn belongs_to_its_file(raw: &str) -> bool {
    let is_marked = |pair: &[u8]| pair[0] == b'L' && pair[1].is_ascii_digit();
    let is_static = || raw.contains("_GLOBAL__N") || raw.as_bytes().windows(2).any(is_marked);
    rust(raw).is_none() && (!raw.starts_with("_Z") || !raw.contains('.') || is_static())
}

/// A hash that is equal for symbols whose demangled names are equal, and costs no demangling. It
/// covers the identifiers with which the name begins, up to a template argument or an operator.
/// It can differ between two copies of one Rust function that are mangled by different schemes.
pub(crate) fn prefix_hash(raw: &[u8]) -> u64 {
    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    let (mut rest, most) = match raw {
        [b'_', b'Z', rest @ ..] => {
            // These letters mark nesting, linkage, qualifiers and `std`.
            let (marks, rest) = split_while(rest, |byte| b"ZNLKVrROSt".contains(byte));
            (rest, if marks.contains(&b'N') { usize::MAX } else { 1 })
        }
        // Rust's newer scheme has its first identifier after a crate's hash, as in `Cs1a2b_3std`.
        [b'_', b'R', rest @ ..] => {
            let root = &rest[memchr::memmem::find(rest, b"Cs").unwrap_or(rest.len())..];
            (split_while(root, |&byte| byte != b'_').1.get(1..).unwrap_or_default(), usize::MAX)
        }
        _ => {
            hasher.write(raw);
            return hasher.finish();
        }
    };
    for _ in 0..most {
        let (digits, after) =
            split_while(rest.strip_prefix(b"L").unwrap_or(rest), u8::is_ascii_digit);
        let length =
            digits.iter().take(6).fold(0, |sum, digit| 10 * sum + usize::from(digit - b'0'));
        let Some((identifier, after)) = after.split_at_checked(length) else { break };
        // The last identifier in Rust's older scheme is a hash.
        if length == 0 || length == 17 && identifier[0] == b'h' {
            break;
        }
        hasher.write(identifier);
        rest = after;
    }
    hasher.finish()
}

fn split_while(bytes: &[u8], holds: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.iter().take_while(|byte| holds(byte)).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_parameters_hashes_and_clone_suffixes() {
        for (raw, shown) in [
            ("main", "main"),
            ("work.cold", "work.cold"),
            ("memcpy@@GLIBC_2.14", "memcpy@@GLIBC_2.14"),
            ("_Znot mangled", "_Znot mangled"),
            ("_ZN2ns4workEi.isra.0", "ns::work"),
            ("_Z3maxIiET_S0_S0_", "max<int>"),
            ("_ZN12_GLOBAL__N_15tableE", "(anonymous namespace)::table"),
            ("_Z4sameIcEN2ns2ifIXsrSt7is_charIT_E5valueEbE4typeERKS3_S9_", "same<char>"),
            ("camlStdlib__List__map_123", "Stdlib.List.map_123"),
            ("camlOps__$2b$2b_7", "Ops.++_7"),
            ("caml_alloc", "caml_alloc"),
            (
                "Ljava/lang/String;indexOf([BLjava/util/List;I)I",
                "java.lang.String.indexOf(byte[], java.util.List, int)",
            ),
            ("LoadPage;(", "LoadPage;("),
            ("_Znwm@plt", "operator new@plt"),
            ("_Znwm@@GLIBCXX_3.4", "operator new"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ] {
            assert_eq!(demangle(raw.as_bytes()), shown);
        }
    }
}
