//! What a release stored still opens whole. `tests/stored/make` wrote the files and the answers.

use serde_json::json;
use skidless_testkit::{Scratch, items};

fn stored() -> Scratch {
    let scratch = Scratch::default();
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/9d301f0");
    scratch.run("cp", &format!("-r '{folder}/.' .")).ok();
    scratch
}

#[test]
fn recordings_and_archives_give_the_answers_that_their_release_gave() {
    let scratch = stored();
    let answers = String::from_utf8(scratch.read("answers.txt")).unwrap();
    let answers = Vec::from_iter(answers.split("$ ").filter_map(|it| it.split_once('\n')));
    assert_eq!(answers.len(), 10);
    for (command, answer) in answers {
        let printed = scratch.skidless(&format!("{command} --format csv")).ok().stdout;
        assert_eq!(printed, answer, "{command}");
    }
}

#[test]
fn every_kind_of_note_is_understood() {
    let scratch = stored();
    let count = |file: &str, kind: &str| {
        let check = scratch.json(&format!("check -i {file}"));
        assert_eq!(check["complete"], true);
        items(&check["findings"]).iter().find(|it| it["kind"] == kind).map(|it| it["count"].clone())
    };
    assert_eq!(count("branches.data.gz", "software-branch-entries"), Some(json!(6336)));
    assert!(count("calls.data.gz", "few-bursts").is_some());
    assert!(count("archive.tar.zst", "user-only").is_some());
    let filtered = scratch.json("check -i filtered.data");
    assert_eq!([&filtered["dropped"], &filtered["dropped_period"]], [26, 26_026_026]);
    // Parts with one origin share their processes, so none is renumbered.
    scratch.skidless("merge first-part.data second-part.data -o whole").ok();
    assert_eq!(count("whole", "renumbered-pids"), None);
}
