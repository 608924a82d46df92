use std::os::unix::fs::PermissionsExt;

use skidless_testkit::{need, tool};

use crate::rig::{CORPUS, Rig};

const FORMATS: [&str; 3] = ["pprof", "firefox", "parquet"];

#[test]
fn files_pipes_and_any_number_of_jobs_get_the_same_bytes() {
    let rig = need!(Rig::on("google+perf_data_converter/perf.data.callgraph_and_branch-3.8"));
    for format in FORMATS {
        let export = format!("$0 export --to {format} --cpu 0");
        rig.strict_shell(&format!(
            "{export} --jobs 1 -o file; {export} --jobs 4 -o /dev/stdout | cmp - file; \
             echo before > appended; {export} -o /dev/fd/3 3>> appended; \
             tail -c +8 appended | cmp - file"
        ))
        .ok();
    }
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    let rig = need!(Rig::on(CORPUS[1]));
    rig.0.write("out", "old");
    for format in FORMATS {
        let export = format!("$0 export --to {format}");
        rig.strict_shell(&format!("trap '' XFSZ; ulimit -f 1; {export} -o out"))
            .says(1, &["cannot write \"out\""]);
        rig.strict_shell(&format!("{export} -o perf.data")).says(1, &["would overwrite the input"]);
        rig.strict_shell(&format!("{export} -o .")).says(1, &["is a folder"]);
        rig.strict_shell(&format!("{export} > /dev/full")).says(1, &["No space"]);
        rig.strict_shell(&format!("{export} | true")).ok();
    }
    assert_eq!(rig.read("out"), b"old");
    assert_eq!(rig.strict_shell("ls -A").stdout, "out\nperf.data\n");
}

#[test]
fn binary_formats_are_private_and_never_reach_a_terminal() {
    let rig = need!(Rig::on(CORPUS[0]));
    need!(tool("script"));
    for format in FORMATS {
        let done = rig
            .strict_shell(&format!("script -qec \"$0 export --to {format}\" /dev/null"))
            .says(1, &[]);
        assert!(done.stdout.contains("is a terminal"), "{}", done.stdout);
    }
    rig.strict_shell("umask 022; $0 export --to parquet -o out").ok();
    assert_eq!(rig.0.path("out").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn text_goes_anywhere_and_has_the_usual_permissions() {
    let rig = need!(Rig::on(CORPUS[0]));
    need!(tool("script"));
    let export = "$0 export --to folded";
    let text = rig.strict_shell(&format!("umask 027; {export} -o out; cat out")).ok().stdout;
    assert_eq!(rig.0.path("out").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    let appended =
        rig.strict_shell(&format!("{export} -o /dev/stdout >> out; cat out")).ok().stdout;
    assert_eq!(appended, text.repeat(2));
    let shown =
        rig.strict_shell(&format!("script -qec \"{export} 2> /dev/null\" /dev/null")).ok().stdout;
    assert!(!text.is_empty() && shown.replace('\r', "").contains(&text), "{shown}");
}
