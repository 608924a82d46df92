//! What stays of a name from one build to the next.

use std::borrow::Cow;

/// What compilers append to the copies and the parts of a function, mostly with a number after it.
const NUMBERED: [&str; 8] =
    ["llvm", "constprop", "isra", "part", "cold", "lto_priv", "__uniq", "specialized"];
const BARE: [&str; 2] = ["cold", "localalias"];

fn is_hash(text: &str, least: usize) -> bool {
    text.len() >= least && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn without_suffix(name: &str) -> Option<&str> {
    let (rest, last) = name.rsplit_once('.')?;
    let is_number = !last.is_empty() && last.bytes().all(|byte| byte.is_ascii_digit());
    let stem = match rest.rsplit_once('.') {
        Some((stem, word)) if is_number && NUMBERED.contains(&word) => stem,
        _ if BARE.contains(&last) => rest,
        _ => return None,
    };
    Some(stem).filter(|stem| !stem.is_empty())
}

pub(super) fn of_function(name: &str) -> Cow<'_, str> {
    // Only the default version of a symbol is the one that a plain name means.
    let mut name = name.split_once("@@").map_or(name, |(name, _)| name);
    while let Some(stem) = without_suffix(name) {
        name = stem;
    }
    let is_rust_hash = |hash: &str| hash.len() == 16 && is_hash(hash, 16);
    let mangled =
        name.strip_suffix('E').and_then(|it| it.split_at_checked(it.len().checked_sub(19)?));
    match (name.rsplit_once("::h"), mangled) {
        (Some((path, hash)), _) if is_rust_hash(hash) => path.into(),
        (_, Some((path, end))) if end.strip_prefix("17h").is_some_and(is_rust_hash) => {
            format!("{path}E").into()
        }
        _ => name.into(),
    }
}

/// A binary's name without its versions and hashes.
pub(super) fn stem_of_binary(name: &str) -> String {
    let is_version =
        |word: &str| is_hash(word, 8) || word.bytes().all(|byte| byte.is_ascii_digit());
    let words = name.split(['.', '-']).filter(|word| !is_version(word));
    Vec::from_iter(words).join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_build_adds_is_dropped() {
        for (name, kept) in [
            ("work.constprop.0.isra.0.cold", "work"),
            ("work.llvm.1234567890", "work"),
            ("work.cold.1", "work"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("core::fmt::write::h0123456789abcdef", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "_ZN4core3fmt5writeE"),
        ] {
            assert_eq!(of_function(name), kept);
        }
        for name in [
            "main._omp_fn.0",
            "main.part",
            "main.main.func1",
            "f.1",
            "a::hdead",
            "puts@plt",
            ".cold",
        ] {
            assert_eq!(of_function(name), name);
        }
        let stem = stem_of_binary;
        assert_eq!(stem("libc-2.31.so"), stem("libc.so.6"));
        assert_eq!(stem("libstd-0123456789abcdef.so"), stem("libstd-fedcba9876543210.so"));
        assert_ne!(stem("libbz2.so.1"), stem("libbz3.so.1"));
    }
}
