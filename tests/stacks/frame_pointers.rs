//! Stacks that the kernel took.

use skidless_testkit::need;

use crate::rig::*;

#[test]
fn start_up_code_without_frame_pointers_cuts_nothing() {
    let scratch = need!(nested(FRAME_POINTERS));
    for (way, root) in [("plain", "main"), ("thread", "thread")] {
        record(&scratch, &format!("--call-graph fp ./nested {way}"));
        inclusive(&scratch, "").has(root, 90.0).lacks("[cut]", 5.0);
    }
}

#[test]
fn code_without_frame_pointers_is_cut_and_named() {
    let scratch = need!(nested(NO_FRAME_POINTERS));
    record(&scratch, "--call-graph fp ./nested");
    inclusive(&scratch, "").has("[cut]", 90.0);
    skidless(&scratch, "report").says(0, &["no frame pointers (", "nested", "-g alone"]);
    assert!(skidless(&scratch, "check --format csv").stdout.contains("cut-stacks"));
}

#[test]
fn the_kernels_limit_on_depth_is_a_cut() {
    let scratch = need!(nested(FRAME_POINTERS));
    record(&scratch, "--call-graph fp,50 ./nested deep");
    inclusive(&scratch, "").has("[cut]", 90.0);
    skidless(&scratch, "report").says(0, &["perf_event_max_stack"]);
}
