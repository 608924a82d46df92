//! arm64 instructions, against binutils, on any host.

use std::path::Path;

use proptest::prelude::*;
use skidless_binary::disassembly::{Flow, Instruction, Instructions, Printer, Syntax};
use skidless_binary::{Machine, Position};
use skidless_testkit::{Scratch, need, run, tool};

use crate::rig::{extent, open};

/// Debian has the tools under these names on arm64 too.
const GCC: &str = "aarch64-linux-gnu-gcc";
const OBJDUMP: &str = "aarch64-linux-gnu-objdump";

const SOURCE: &str = "
    void scale(float *restrict to, float *from, int *index, long count) {
        for (long i = 0; i < count; i++) to[i] += 3 * from[index[i]];
    }
    long counter;
    int main(int count, char **words) { return __atomic_fetch_add(&counter, count, 5); }";

fn text_of(printer: &mut Printer, instruction: &Instruction<'_>) -> String {
    let mut text = String::new();
    printer.write(instruction, &mut text, |_| None::<&str>);
    text
}

/// Each instruction's address and text, without comments and names.
fn objdump(scratch: &Scratch, program: &Path) -> Option<Vec<(u64, String)>> {
    let mut command = scratch.command(tool(OBJDUMP)?);
    let listing = run(command.args(["-dz", "-j.text", "--no-show-raw-insn"]).arg(program)).ok();
    let lines = listing.stdout.lines().filter_map(|line| line.split_once(":\t"));
    let parse = |(address, text): (&str, &str)| {
        let text = text[..text.find('<').or(text.find("//")).unwrap_or(text.len())].to_owned();
        (u64::from_str_radix(address.trim(), 16).unwrap(), text)
    };
    Some(lines.map(parse).collect())
}

fn flow_of(mnemonic: &str) -> Flow {
    match mnemonic {
        "b" => Flow::Jump,
        "bl" => Flow::Call,
        "cbz" | "cbnz" | "tbz" | "tbnz" => Flow::ConditionalJump,
        "br" | "braa" | "brabz" => Flow::IndirectJump,
        "blr" | "blraa" | "blrabz" => Flow::IndirectCall,
        "ret" | "retaa" | "retab" | "eret" => Flow::Return,
        "svc" => Flow::SystemCall,
        "brk" | "hlt" | "udf" => Flow::Trap,
        _ if mnemonic.starts_with("b.") => Flow::ConditionalJump,
        _ => Flow::Plain,
    }
}

/// The words of an instruction, with its numbers in one spelling.
fn words(text: &str) -> Vec<String> {
    let word = |word: &str| {
        let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
        let number = match digits.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => digits.parse().ok(),
        };
        // One of them writes a 32-bit constant with a sign, and the other without.
        number.map_or(word.to_owned(), |it| ((it * sign) as u32).to_string())
    };
    let text = text.replace("b.cs", "b.hs").replace("b.cc", "b.lo");
    let text = text.replace(", cs", ", hs").replace(", cc", ", lo");
    text.split([' ', '\t', ',', '#', '[', ']', '{', '}'])
        .filter(|it| !it.is_empty())
        .map(word)
        .collect()
}

/// Most of a static program is the C library.
#[test]
fn compiled_code_reads_as_in_objdump() {
    let scratch = Scratch::default();
    let flags = "-O3 -static -march=armv8.5-a+sve -mbranch-protection=pac-ret+leaf";
    let program = need!(scratch.build(GCC, "vector.c", SOURCE, flags));
    let (binary, theirs) = (open(&program), need!(objdump(&scratch, &program)));
    let section = binary.section(".text").unwrap();
    let ours = Instructions::new(Machine::Arm64, section.bytes, section.address.0).unwrap();
    let (mut printer, mut different, mut same) = (Printer::new(Syntax::Att), vec![], vec![]);
    for (instruction, (address, expected)) in ours.zip(&theirs) {
        let (text, mut expected) = (text_of(&mut printer, &instruction), expected.clone());
        assert_eq!(instruction.address, *address);
        let mnemonic = expected.split_whitespace().next().unwrap();
        assert_eq!(instruction.flow, flow_of(mnemonic), "{expected}");
        assert!(!text.starts_with(".inst") || mnemonic == ".inst", "{expected}");
        if instruction.target.is_some() || mnemonic.starts_with("adr") {
            expected.insert_str(expected.trim_end().rfind([' ', '\t']).unwrap() + 1, "0x");
            assert_eq!(words(&text), words(&expected));
            assert!(instruction.target.is_none_or(|it| text.ends_with(&format!(" {it:#x}"))));
        }
        match words(&text) == words(&expected) {
            true => same.push(text),
            false => different.push((text, expected)),
        }
    }
    assert!(same.len() > 50_000 && different.len() * 200 < same.len(), "{different:#?}");
    for start in ["whilelo p", "ld1w   {z", "ldaddal x", "paciasp", "mov    x", "cmp    w"] {
        assert!(same.iter().any(|it| it.starts_with(start)), "{start}: {different:#?}");
    }
}

/// A program whose function `lines` is these instructions.
fn assembled(scratch: &Scratch, lines: &str) -> Option<std::path::PathBuf> {
    let source = format!(".type lines, %function\nlines: {lines}\n.size lines, . - lines\n");
    scratch.build(GCC, "lines.s", &source, "-nostdlib -shared -march=armv8.8-a+sve")
}

#[test]
fn rare_branches_are_told_apart() {
    let lines = "braa x1, x2; brabz x1; blraa x1, x2; blrabz x3; retaa; retab; eret; hlt 1; udf 7; \
                 tbnz x1, 63, . - 32768; tbz w1, 0, . + 32764; b.eq . - 4; dmb ish; bti c";
    let scratch = Scratch::default();
    let program = need!(assembled(&scratch, &format!("{lines}; b.al .; .skip 40000")));
    let (binary, theirs) = (open(&program), need!(objdump(&scratch, &program)));
    let section = binary.section(".text").unwrap();
    let mut ours = Instructions::new(Machine::Arm64, section.bytes, section.address.0).unwrap();
    for ((_, text), instruction) in theirs[..lines.split(';').count()].iter().zip(&mut ours) {
        assert_eq!(instruction.flow, flow_of(text.split_whitespace().next().unwrap()), "{text}");
        assert!(instruction.target.is_none_or(|it| text.trim().ends_with(&format!("{it:x}"))));
    }
    assert_eq!(ours.next().unwrap().flow, Flow::Jump);
}

/// Each line stands between instructions that cannot stall.
#[test]
fn samples_are_due_to_the_instructions_that_can_stall() {
    let trivial = "add x0, x1, 4; subs x0, x1, x2; and w0, w1, w2; mov x0, 7; adrp x0, .; lsl x0, x1, 3; \
                   lsr x0, x1, x2; csel x0, x1, x2, eq; ccmp x0, 1, 0, ne; adc x0, x1, x2; \
                   mov v0.16b, v1.16b; movi v0.4s, 0; nop; bti j";
    let waiting = "ldr x0, [x1]; stp x0, x1, [sp]; ldapr x0, [x1]; ldaxr x0, [x1]; madd x0, x1, x2, x3; \
                   fdiv d0, d1, d2; fmla v0.4s, v1.4s, v2.4s; ld1w z0.s, p0/z, [x0]; crc32x w0, w1, x2; \
                   dc zva, x0; svc 0";
    let long = "udiv x0, x1, x2; sdiv w0, w1, w2; dmb ish; dsb sy; isb; ldaddal x0, x1, [x2]; \
                swp w0, w1, [x2]; casal x0, x1, [x2]; casp x0, x1, x2, x3, [x4]";
    let copy = "cpyfp [x0]!, [x1]!, x2!; cpyfm [x0]!, [x1]!, x2!; cpyfe [x0]!, [x1]!, x2!";
    // Whether a sample on the instruction is due to it, and whether one after it is.
    for (lines, expected) in [(trivial, [false; 2]), (waiting, [false, true]), (long, [true; 2])] {
        let padded = lines.split(';').map(|line| format!("nop; {line}; nop;"));
        let scratch = Scratch::default();
        let binary = open(&need!(assembled(&scratch, &String::from_iter(padded))));
        for (at, line) in extent(&binary, "lines").skip(4).step_by(12).zip(lines.split(';')) {
            let causes = [at, at + 4].map(|it| binary.cause_of(Position(it)).unwrap());
            assert_eq!(causes, expected.map(|it| it.then_some(Position(at))), "{line}");
        }
    }
    let scratch = Scratch::default();
    let binary = open(&need!(assembled(&scratch, copy)));
    let main_part = Position(extent(&binary, "lines").start + 4);
    assert_eq!(binary.cause_of(main_part), Some(Some(main_part)));
}

#[test]
fn targets_and_data_are_named_and_the_rest_is_not_guessed() {
    let lines = "bl . + 0x100; tbz w3, 5, . + 0xfc; ldr x1, . + 0x1f8; adr x0, . + 0x1f5; ret; \
                 .inst 0x02000000; .byte 1";
    let scratch = Scratch::default();
    let binary = open(&need!(assembled(&scratch, lines)));
    let code = &binary.section(".text").unwrap().bytes[..25];
    let name = |at| [(0x1100, "work"), (0x1200, "table")].into_iter().find(|it| it.0 == at);
    let (mut printer, mut text) = (Printer::new(Syntax::Intel), String::new());
    for instruction in Instructions::new(Machine::Arm64, code, 0x1000).unwrap() {
        printer.write(&instruction, &mut text, |address| name(address).map(|it| it.1));
        text.push('\n');
    }
    let expected = "bl     work\ntbz    w3, #5, work\nldr    x1, 0x1200  // table\n\
                    adr    x0, 0x1201\nret\n.inst  0x02000000\n(bad)\n";
    assert_eq!(text, expected);
}

proptest! {
    #![proptest_config(skidless_testkit::seeded(256))]

    /// Capstone is written in C, and a function may hold any data.
    #[test]
    fn any_bytes_are_listed(code in prop::collection::vec(any::<u8>(), 0..4096), address: u64) {
        let (mut printer, mut listed) = (Printer::new(Syntax::Att), 0);
        for instruction in Instructions::new(Machine::Arm64, &code, address).unwrap() {
            prop_assert!(!text_of(&mut printer, &instruction).is_empty());
            listed += instruction.bytes.len();
        }
        prop_assert_eq!(listed, code.len());
    }
}
