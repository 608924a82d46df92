//! C++ and Rust names as people write them.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// C++ without parameters and return type, Rust without its hash, and anything else as it is.
pub(crate) fn demangle(raw: &[u8]) -> Cow<'_, str> {
    // The strict check is several times faster.
    let text = str::from_utf8(raw).map_or_else(|_| String::from_utf8_lossy(raw), Cow::Borrowed);
    if !(text.starts_with("_Z") || text.starts_with("_R")) {
        return text;
    }
    let (mangled, version) = text.split_once('@').unwrap_or((&text, ""));
    match rust(mangled).or_else(|| cpp(mangled)) {
        Some(name) if version == "plt" => Cow::Owned(name + "@plt"),
        Some(name) => Cow::Owned(name),
        None => text,
    }
}

fn rust(mangled: &str) -> Option<String> {
    // The legacy scheme is a subset of C++'s; only the hash at its end tells them apart.
    let is_hash = |(at, _)| {
        let after = mangled.as_bytes().get(at + 3..at + 20);
        matches!(after, Some([hash @ .., b'E']) if hash.iter().all(u8::is_ascii_hexdigit))
    };
    if !mangled.starts_with("_R") && !mangled.rmatch_indices("17h").any(is_hash) {
        return None;
    }
    Some(format!("{:#}", rustc_demangle::try_demangle(mangled).ok()?))
}

fn cpp(mangled: &str) -> Option<String> {
    // Like perf, count clones such as `.cold` and `.isra.0` under the function's own name.
    let function = mangled.split('.').next()?;
    let options = DemangleOptions::new().no_params().no_return_type();
    let attempt =
        |text: &str| cpp_demangle::Symbol::new(text).ok()?.demangle_with_options(&options).ok();
    // What the demangler cannot read is mostly an expression in the signature, which is not shown.
    // The name before it ends at one of the first `E`s.
    let mut names = function.match_indices('E').take(32).map(|(end, _)| &function[..=end]);
    attempt(function).or_else(|| names.find_map(attempt))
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
            ("_Znwm@plt", "operator new@plt"),
            ("_Znwm@@GLIBCXX_3.4", "operator new"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ] {
            assert_eq!(demangle(raw.as_bytes()), shown);
        }
    }
}
