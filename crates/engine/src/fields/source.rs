//! Fields that say which source line ran.

use skidless_perfdata::SampleType;

use super::Kind::Text;
use super::code::of_frame;
use super::{Field, Key, Role};
use crate::{Frame, Resolver, SiteId, base_name};

pub(super) fn fields() -> Vec<Field> {
    vec![
        of_frame("srcline", "the source file and line, or else the place in the code", Text, line)
            .role(Role::SourceLine),
        of_frame("srcfile", "the source file (compile with -g)", Text, file).role(Role::SourceFile),
        Field::of_sample(
            "userline",
            "the innermost line outside the standard library and dependencies",
            Text,
            |sample, resolver| resolver.user_line(sample),
        )
        .needing(SampleType::IP)
        .role(Role::SourceLine),
    ]
}

/// Each site's `srcline` and `srcfile`, by its index.
#[derive(Default)]
struct Known(Vec<[Option<Key>; 2]>);

fn once(
    field: usize,
    id: SiteId,
    resolver: &mut Resolver<'_>,
    spell: fn(SiteId, &mut Resolver<'_>) -> Option<String>,
) -> Key {
    if let Some(key) = resolver.cache::<Known>().0.get(id.index()).and_then(|keys| keys[field]) {
        return key;
    }
    let text = spell(id, resolver).map(|text| resolver.profile.texts.intern(text));
    let Known(known) = resolver.cache();
    known.resize(known.len().max(id.index() + 1), [None; 2]);
    *known[id.index()][field].insert(text.map_or(Key::Absent, Key::Text))
}

fn line(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    let Some(id) = frame.site else { return Key::Unmapped(frame.address) };
    once(0, id, resolver, |id, resolver| {
        let line = resolver.line(id).map(|it| format!("{}:{}", base_name(&it), it.line));
        line.or_else(|| Some(place_in_code(id, resolver)))
    })
}

/// As perf spells it, with a decimal offset.
fn place_in_code(id: SiteId, resolver: &mut Resolver<'_>) -> String {
    let (site, binaries) = (resolver.site(id), &resolver.profile.binaries);
    let Some(symbol) = resolver.function(id) else {
        return binaries.spell_address(site.binary, site.position);
    };
    let offset = site.position.0.wrapping_sub(binaries.symbol_start(site.binary, symbol).0);
    format!("{}+{offset}", binaries.symbol_name(site.binary, symbol))
}

fn file(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    let Some(id) = frame.site else { return Key::Absent };
    once(1, id, resolver, |id, resolver| Some(base_name(&resolver.line(id)?).into()))
}
