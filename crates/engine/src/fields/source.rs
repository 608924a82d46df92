//! Fields that say which source line ran.

use skidless_perfdata::SampleType;

use super::Kind::Text;
use super::code::of_frame;
use super::{Field, Key, Role};
use crate::{Frame, Resolver};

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

fn line(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    frame.site.map_or(Key::Unmapped(frame.address), |id| resolver.line_key(id))
}

fn file(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    match line(frame, resolver) {
        Key::Line(binary, path, _) => Key::File(binary, path),
        _ => Key::Absent,
    }
}
