//! Fields that say which code ran.

use skidless_perfdata::SampleType;

use super::Kind::{Address, Text};
use super::{Field, FrameReader, Key, Kind, Reader, Role};
use crate::{Frame, Resolver};

pub(super) fn of_frame(name: &str, about: &'static str, kind: Kind, read: FrameReader) -> Field {
    Field::new(name, about, kind, Reader::Frame(read)).needing(SampleType::IP)
}

pub(super) fn fields() -> Vec<Field> {
    vec![
        of_frame("ip", "the instruction's address", Address, |frame, _| {
            Key::Address(frame.address)
        })
        .live()
        .basic(),
        of_frame("dso", "the program, library or kernel module", Text, binary)
            .role(Role::Binary)
            .titled("Shared Object")
            .basic(),
        of_frame("sym", "the function, or else the offset in its binary", Text, function)
            .also_named(&["symbol"])
            .role(Role::Function)
            .titled("Symbol")
            .basic(),
        of_frame("symoff", "the function and the instruction's offset in it", Text, instruction)
            .role(Role::Instruction),
        Field::new(
            "caller",
            "the function that called `sym` (record -g)",
            Text,
            Reader::Caller(function),
        )
        .needing(SampleType::CALLCHAIN | SampleType::STACK_USER)
        .role(Role::Function)
        .titled("Caller"),
    ]
}

pub(super) fn binary(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    Key::Binary(frame.site.map(|site| resolver.site(site).binary))
}

pub(super) fn function(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    let Some(id) = frame.site else { return Key::Unmapped(frame.address) };
    if let Some(name) = resolver.inlined_name(id) {
        return name;
    }
    let site = resolver.site(id);
    match resolver.function(id) {
        Some(symbol) => Key::Symbol(site.binary, symbol),
        None => Key::Unnamed(site.binary, site.position),
    }
}

fn instruction(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    let (Some(id), Key::Symbol(binary, symbol)) = (frame.site, function(frame, resolver)) else {
        return function(frame, resolver);
    };
    let (binaries, position) = (&resolver.profile.binaries, resolver.site(id).position);
    resolver.text(("symoff", id.index() as u64), || {
        let offset = position.0.wrapping_sub(binaries.symbol_start(binary, symbol).0);
        format!("{}+{offset:#x}", binaries.symbol_name(binary, symbol))
    })
}
