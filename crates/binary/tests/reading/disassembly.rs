//! Instructions, against objdump and against code whose meaning is known.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;

use skidless_binary::disassembly::{Flow, Instructions, Printer, Syntax};
use skidless_binary::{Finder, Machine, SearchPaths};
use skidless_testkit::{Scratch, need, run, skip, tool};

const PREFIXES: [&str; 9] = ["cs", "ds", "fs", "data16", "notrack", "bnd", "lock", "rep", "repz"];

/// The mnemonic without prefixes. objdump and iced pick different ones of these synonyms.
fn mnemonic(text: &str) -> &str {
    match text.split_whitespace().find(|word| !PREFIXES.contains(word)).unwrap_or_default() {
        "movabs" => "mov",
        "xchg" if text.contains("ax,ax") || text.contains("%ax,%ax") => "nop",
        word => word,
    }
}

/// Compares the code of a static program, most of which is the C library.
fn assert_like_objdump(machine: Machine, syntax: Syntax, objdump_options: &str) {
    if !cfg!(target_arch = "x86_64") {
        return skip("the compiler here does not make x86 code").unwrap_or(());
    }
    let scratch = Scratch::default();
    let program = need!(scratch.build("gcc", "empty.c", "int main(void) {}", "-static"));
    let path = program.as_os_str().as_bytes();
    let binary = Finder::new(SearchPaths::default()).user(path, None, None).unwrap();
    let code = &binary.section(".text").unwrap().bytes[..200_000];
    let mut objdump = scratch.command(need!(tool("objdump")));
    objdump.args(format!("-D -z -b binary --no-show-raw-insn {objdump_options}").split(' '));
    let listing = run(objdump.arg(scratch.write("code", code))).ok().stdout;
    let theirs: BTreeMap<u64, &str> = (listing.lines().filter_map(|line| line.split_once(":\t")))
        .map(|(address, text)| (u64::from_str_radix(address.trim(), 16).unwrap(), text))
        .collect();

    let (mut printer, mut compared, mut different) = (Printer::new(syntax), 0, Vec::new());
    for ((&address, &expected), &end) in theirs.iter().zip(theirs.keys().skip(1)) {
        let rest = &code[address as usize..];
        let instruction = Instructions::new(machine, rest, address).unwrap().next().unwrap();
        let mut text = String::new();
        printer.write(&instruction, &mut text, |_| None::<&str>);
        let target = instruction.target.map(|target| format!("{target:#x}"));
        let is_same = instruction.end() == end
            && mnemonic(&text) == mnemonic(expected)
            && target.is_none_or(|target| expected.ends_with(&target));
        if machine == Machine::X86_64 && rest.len() > 15 {
            assert_eq!(instruction.end(), end, "{expected}");
        }
        compared += 1;
        if !is_same {
            different.push((text, expected));
        }
    }
    assert!(compared > 30_000 && different.len() * 100 < compared, "{:#?}", &different[..20]);
}

#[test]
fn att_syntax_is_like_objdumps() {
    assert_like_objdump(Machine::X86_64, Syntax::Att, "-m i386:x86-64");
}

#[test]
fn intel_syntax_is_like_objdumps() {
    assert_like_objdump(Machine::X86_64, Syntax::Intel, "-m i386:x86-64 -M intel");
}

#[test]
fn the_same_bytes_as_32_bit_code_are_like_objdumps() {
    assert_like_objdump(Machine::X86, Syntax::Intel, "-m i386 -M intel");
}

#[test]
fn each_flow_is_told_apart() {
    let cases: [(&[u8], Flow, Option<u64>); 12] = [
        (&[0x90], Flow::Plain, None),
        (&[0x74, 0x10], Flow::ConditionalJump, Some(0x1012)),
        (&[0xc7, 0xf8, 1, 0, 0, 0], Flow::ConditionalJump, Some(0x1007)),
        (&[0xeb, 0xfe], Flow::Jump, Some(0x1000)),
        (&[0x3e, 0xff, 0xe0], Flow::IndirectJump, None),
        (&[0xe8, 0, 1, 0, 0], Flow::Call, Some(0x1105)),
        (&[0xff, 0x15, 0, 0, 0, 0], Flow::IndirectCall, None),
        (&[0xc3], Flow::Return, None),
        (&[0x0f, 0x05], Flow::SystemCall, None),
        (&[0xcd, 0x80], Flow::SystemCall, None),
        (&[0x0f, 0x0b], Flow::Trap, None),
        (&[0xe8], Flow::Invalid, None),
    ];
    for (bytes, flow, target) in cases {
        let decoded = Instructions::new(Machine::X86_64, bytes, 0x1000).unwrap().next().unwrap();
        assert_eq!((decoded.bytes, decoded.flow, decoded.target), (bytes, flow, target));
    }
    assert!(Instructions::new(Machine::Arm, &[], 0).is_none());
}

#[test]
fn targets_and_data_are_named() {
    let code = [0xe8, 0xfb, 0, 0, 0, 0x48, 0x8b, 0x05, 0xf4, 1, 0, 0, 0x06, 0x75, 0xf1];
    let name =
        |address| [(0x1100, "work"), (0x1200, "counter")].into_iter().find(|it| it.0 == address);
    let listing = |syntax| {
        let (mut printer, mut text) = (Printer::new(syntax), String::new());
        for instruction in Instructions::new(Machine::X86_64, &code, 0x1000).unwrap() {
            printer.write(&instruction, &mut text, |address| name(address).map(|it| it.1));
            text.push('\n');
        }
        text
    };
    let around =
        |load: &str| format!("call   work\nmov    {load}  # counter\n(bad)\njne    0x1000\n");
    assert_eq!(listing(Syntax::Att), around("0x1f4(%rip),%rax"));
    assert_eq!(listing(Syntax::Intel), around("rax,qword ptr [rip+0x1f4]"));
}
