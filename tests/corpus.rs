//! `script` against perf's stored output for recordings from other people's machines.

use skidless_testkit::{Scratch, corpus, need, run, tool};

#[test]
fn every_case_of_the_corpus_passes() {
    let (corpus, python, scratch) = (need!(corpus()), need!(tool("python3")), Scratch::default());
    let mut check = scratch.command(python);
    check.arg(corpus.join("check")).arg(env!("CARGO_BIN_EXE_skidless")).env_remove("CHECK_EXCEPT");
    let finished = run(&mut check);
    assert!(finished.stdout.ends_with(" 0 failed\n"), "{}{}", finished.stdout, finished.stderr);
}
