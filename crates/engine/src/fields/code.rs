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
        of_frame("sym", "the function; without a symbol, its binary and start", Text, function)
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

impl Field {
    /// The byte of its binary at which a frame is. It is not listed, since users have `symoff`.
    pub fn position() -> Self {
        of_frame("position", "the place in the binary", Text, |frame, resolver| {
            let site = frame.site.map(|id| resolver.site(id));
            site.map_or(Key::Absent, |site| Key::Position(site.binary, site.position))
        })
    }

    /// Where a frame's function starts, as objdump shows it. `report -v` adds it.
    pub fn function_address() -> Self {
        of_frame(
            "sym_address",
            "the function's address in its binary",
            Address,
            |frame, resolver| {
                let binaries = &resolver.profile.binaries;
                let (binary, start) = match function(frame, resolver) {
                    Key::Symbol(binary, symbol) => (binary, binaries.symbol_start(binary, symbol)),
                    Key::Unnamed(binary, start) => (binary, start),
                    _ => return Key::Absent,
                };
                let linked = binaries.load(binary).and_then(|it| it.address_of(start));
                Key::Address(linked.map_or(start.0, |address| address.0))
            },
        )
        .titled("Address")
    }

    /// The recorded path of a frame's binary. `report -v` adds it.
    pub fn binary_path() -> Self {
        of_frame("dso_path", "the binary's path", Text, |frame, resolver| {
            let (profile, site) = (resolver.profile, frame.site.map(|id| resolver.site(id)));
            let path = site.map(|site| profile.binaries.info(site.binary).path());
            path.map_or(Key::Absent, |path| Key::Text(profile.texts.intern(path)))
        })
        .titled("Path")
    }
}

fn binary(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    Key::Binary(frame.site.map(|site| resolver.site(site).binary))
}

fn function(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    frame.site.map_or(Key::UnknownCode(None), |id| resolver.function_key(id))
}

fn instruction(frame: Frame, resolver: &mut Resolver<'_>) -> Key {
    let Some(id) = frame.site else { return Key::Unmapped(frame.address) };
    let site = resolver.site(id);
    match resolver.function_key(id) {
        Key::Symbol(binary, symbol) => Key::Offset(binary, symbol, resolver.offset_in(symbol, id)),
        inlined @ Key::Inlined(..) => inlined,
        _ => Key::Position(site.binary, site.position),
    }
}
