//! The value of `--sort`.

use skidless_engine::{Field, UnknownField};

use crate::failure::usage;

pub fn keys(sort: Option<&str>, usual: &str) -> anyhow::Result<Vec<Field>> {
    fields(names(sort.unwrap_or(usual), usual), Field::named)
}

/// A leading `+` adds to the usual keys.
pub fn names<'a>(sort: &'a str, usual: &'a str) -> impl Iterator<Item = &'a str> {
    let lists = sort.strip_prefix('+').map_or(["", sort], |more| [usual, more]);
    // Rows are always in order of overhead.
    let is_key = |name: &&str| !["", "overhead"].contains(name);
    lists.into_iter().flat_map(|list| list.split([',', ' '])).filter(is_key)
}

/// One for each distinct name.
pub fn fields<'a>(
    names: impl Iterator<Item = &'a str>,
    named: impl Fn(&str) -> Result<Field, UnknownField>,
) -> anyhow::Result<Vec<Field>> {
    let mut keys: Vec<Field> = Vec::new();
    for name in names {
        let field = named(name).map_err(|error| usage(format!("--sort: {error}")))?;
        keys.extend(keys.iter().all(|key| key.name != name).then_some(field));
    }
    anyhow::ensure!(
        !keys.is_empty(),
        usage("--sort needs a field; `skidless list fields` shows them")
    );
    Ok(keys)
}
