use skidless_testkit::need;

use crate::rig::{shell, with_link};

#[test]
fn an_added_binary_names_a_stripped_one_until_it_is_removed() {
    let scratch = need!(with_link());
    let output = |script: &str| shell(&scratch, script).ok().stdout;
    output("mv app whole; strip -o app whole; perf record -N -e cpu-clock:u ./app");
    assert!(!output("perf report").contains("seventy"));
    assert!(output("perf buildid-cache -M perf.data").contains("/app\n"));
    // The stripped copy must not take the place of the whole one.
    output("perf buildid-cache --add whole,app");
    let listed = output("perf buildid-cache --list");
    assert!(listed.ends_with("/whole\n"), "{listed}");
    scratch.perf("buildid-cache --list").inspect(|theirs| assert_eq!(&listed, theirs));
    output("mv whole elsewhere");
    assert!(output("perf report").contains("seventy"));
    assert!(!output("perf buildid-cache -M perf.data").contains("/app\n"));
    for removal in ["-p whole", "-r app", "-P"] {
        assert_eq!(output(&format!("perf buildid-cache {removal}; perf buildid-cache -l")), "");
        assert_eq!(output("find .debug -type f -o -type l"), "");
        output("perf buildid-cache -u elsewhere");
    }
    shell(&scratch, "perf buildid-cache -a app.c").says(1, &["no build id"]);
}

#[test]
fn purging_follows_no_link_out_of_the_cache() {
    let scratch = need!(with_link());
    let script = "mkdir -p .debug/.build-id/ab own/folder; touch own/folder/file
        ln -s $PWD/own/folder .debug/.build-id/ab/cd; perf buildid-cache -P; ls own/folder";
    assert_eq!(shell(&scratch, script).ok().stdout, "file\n");
}
