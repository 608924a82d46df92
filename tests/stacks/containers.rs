//! Processes in another mount namespace, whose paths mean other files here.

use skidless_testkit::{machine, need};

use crate::rig::*;

#[test]
fn a_program_under_a_bind_mount_is_named_after_it_has_exited() {
    let scratch = need!(nested(NO_FRAME_POINTERS));
    need!(machine::private_mounts());
    for folder in ["image", "mounted"] {
        std::fs::create_dir(scratch.path(folder)).unwrap();
    }
    std::fs::rename(scratch.path("nested"), scratch.path("image/nested")).unwrap();
    // Outside the namespace, the same path holds another program.
    need!(scratch.build("gcc", "mounted/nested.c", "int main() {}", ""));
    // The recorder can copy it only while it runs.
    let copy = r#""$HOME/.debug$PWD/mounted/nested/*/elf""#;
    let inside = format!("mount --bind image mounted && exec mounted/nested until {copy}");
    scratch.write("inside.sh", inside);
    record(&scratch, "--call-graph dwarf unshare -m sh inside.sh");
    std::fs::remove_dir_all(scratch.path("image")).unwrap();
    inclusive(&scratch, "").has("spin", 80.0).has("outer", 80.0).has("step (inlined)", 60.0);
}
