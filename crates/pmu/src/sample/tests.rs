use std::collections::BTreeSet;
use std::path::Path;

use skidless_testkit::{Scratch, corpus, need, perf_6_12, run};

use super::*;

const RECORDINGS: [&str; 2] =
    ["made/pebs-contended.data", "google+perf_data_converter/perf.data.weight_struct"];

fn perf_lines(perf: &Path, arguments: &str, recording: &Path) -> BTreeSet<String> {
    let scratch = Scratch::default();
    let mut command = scratch.command(perf);
    let output = run(command.args(arguments.split(' ')).args(["-f", "-i"]).arg(recording)).ok();
    let rows = output.stdout.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    rows.map(|line| line.split(';').map(str::trim).collect::<Vec<_>>().join(";")).collect()
}

#[test]
fn data_sources_read_as_in_perf() {
    let (perf, corpus) = (need!(perf_6_12()), need!(corpus()));
    for recording in RECORDINGS.map(|name| corpus.join(name)) {
        let mut keys = BTreeSet::new();
        for line in perf_lines(&perf, "script -F data_src", &recording) {
            let (word, text) = line.split_once(' ').unwrap();
            let source = DataSource(u64::from_str_radix(word, 16).unwrap());
            assert_eq!(source.script_text().to_string(), text);
            let (mem, snoop, tlb) = (source.mem_text(), source.snoop_text(), source.tlb_text());
            let (locked, blocked) = (source.locked_text(), source.blocked_text());
            keys.insert(format!("{};{snoop};{tlb};{locked};{blocked}", mem.to_string().trim()));
        }
        let columns = "mem,snoop,tlb,locked,blocked";
        let report = format!("report --mem-mode --stdio -t ; -s {columns} -F {columns}");
        assert!(keys.len() > 3);
        assert_eq!(keys, perf_lines(&perf, &report, &recording));
    }
}

#[test]
fn an_unknown_source_has_no_facts() {
    for source in [DataSource(0x1e_0508_0021), DataSource(0)] {
        assert_eq!((source.operation(), source.level(), source.hit()), (None, None, None));
        assert_eq!((source.remote(), source.hops(), source.snoop()), (None, None, None));
        assert_eq!((source.tlb(), source.locked(), source.blocked()), (None, None, None));
        assert_eq!(source.region(), None);
    }
}

#[test]
fn both_forms_of_the_level_give_the_same_facts() {
    let (load, hit, hit_modified) = (1 << 1, 1 << 6, 1 << 23);
    let legacy = DataSource(load | hit | hit_modified | 1 << 15);
    let numbered = DataSource(load | hit | hit_modified | 11 << 33 | 1 << 37 | 2 << 43);
    for source in [legacy, numbered] {
        assert_eq!(source.operation(), Some(Operation::Load));
        assert_eq!((source.level(), source.hit()), (Some(Level::AnyCache), Some(true)));
        assert_eq!((source.remote(), source.snoop()), (Some(true), Some(Snoop::HitModified)));
    }
    assert_eq!(legacy.mem_text().to_string(), "Remote Cache (1 hop) hit");
    assert_eq!(numbered.mem_text().to_string(), "Remote node, same socket Any cache hit");
}

#[test]
fn registers_have_their_roles() {
    let names = |machine: &str| {
        let arch = Arch::from_name(machine);
        let roles = [arch.instruction_pointer(), arch.stack_pointer(), arch.frame_pointer()];
        let roles = roles.into_iter().chain([arch.link_register()]).flatten();
        let bits = roles.chain(arch.argument_registers().iter().copied());
        bits.map(|bit| arch.register_name(bit).unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("x86_64"), "IP SP BP DI SI DX CX R8 R9");
    assert_eq!(names("aarch64"), "pc sp x29 lr x0 x1 x2 x3 x4 x5 x6 x7");
    assert_eq!(names("armv7l"), "pc sp fp lr r0 r1 r2 r3");
    assert_eq!(names("riscv64"), "");
    assert_eq!(Arch::X86.register_bit("xmm1"), Some(34));
    assert_eq!(Arch::X86.register_name(63), Some("XMM15"));
    assert_eq!(Arch::X86.register_name(24), None);
}

#[test]
fn unknown_branch_numbers_have_no_name() {
    assert_eq!((branch_type_name(0, 0), branch_type_name(15, 8)), (None, None));
    assert_eq!(branch_type_name(14, 0), Some("NO_TX"));
    assert_eq!(branch_type_name(15, 1), Some("FAULT_DATA"));
    assert_eq!(branch_speculation_name(1), Some("SPEC_WRONG_PATH"));
    assert_eq!((branch_speculation_name(0), branch_privilege_name(2)), (None, Some("kernel")));
}
