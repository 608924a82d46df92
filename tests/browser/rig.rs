use std::time::{Duration, Instant};

use skidless_perfdata::{Misc, SampleFields};
use skidless_testkit::made::{Made, in_kernel, in_process};
use skidless_testkit::{Finished, Scratch, run, tool};

const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");
pub const REPORT: &str = "skidless report --kallsyms kallsyms";

/// A shell in a tmux server of its own.
pub struct Terminal {
    pub scratch: Scratch,
}

pub fn skidless(scratch: &Scratch, arguments: &[&str]) -> Finished {
    run(scratch.command(SKIDLESS).args(arguments)).ok()
}

/// Each line with single spaces between its words, and without the gauge.
pub fn plain(screen: &str) -> String {
    let is_gauge = |word: &&str| word.chars().all(|it| ('█'..='░').contains(&it));
    let words = |line: &str| {
        Vec::from_iter(line.split_whitespace().filter(|word| !is_gauge(word))).join(" ")
    };
    Vec::from_iter(screen.lines().map(words)).join("\n")
}

/// Two events; two threads in the kernel, and one with a hostile name in a library.
pub fn made_recording() -> Scratch {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock", "faults"]));
    for (pid, name) in [(1, "one"), (2, "two"), (3, "\x1b]2;owned\x07\x1b[2J")] {
        made.name(Misc::USER, pid, name);
    }
    made.map(Misc::USER, 3, 0x1000, "/nowhere/libx.so");
    made.add(0, 40, in_kernel("root;a;leaf"));
    made.add(0, 20, in_kernel("root;b;leaf"));
    made.add(0, 10, in_kernel("root;a"));
    made.add(0, 25, SampleFields { pid: 2, ..in_kernel("root;b") });
    made.add(0, 5, in_process(3, 0x1010));
    made.add(1, 7, in_kernel("root;b"));
    made.write(&scratch);
    scratch
}

impl Terminal {
    /// `skidless` is on the shell's path, and the terminal's modes at the start are in `modes`.
    pub fn new(scratch: Scratch) -> Option<Self> {
        tool("tmux")?;
        std::os::unix::fs::symlink(SKIDLESS, scratch.path("skidless")).unwrap();
        let terminal = Self { scratch };
        let shell = "PATH=$PWD:$PATH PS1='ready> ' exec env -u NO_COLOR bash --norc --noediting -i";
        terminal.tmux(&[
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x110",
            "-y40",
            "sh",
            "-c",
            shell,
        ]);
        terminal.shows(&["ready>"]);
        terminal.enter("stty -g > modes; echo noted $?").shows(&["noted 0"]);
        Some(terminal)
    }

    fn command(&self) -> std::process::Command {
        let mut command = self.scratch.command("tmux");
        command.env_remove("TMUX").env("LC_ALL", "C.UTF-8").args(["-u", "-S", "socket"]);
        command
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        run(self.command().args(arguments)).ok().stdout
    }

    /// By tmux's names, with spaces between.
    pub fn press(&self, keys: &str) -> &Self {
        self.tmux(&Vec::from_iter(["send-keys", "--"].into_iter().chain(keys.split(' '))));
        self
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.tmux(&["send-keys", "-l", "--", line]);
        self.press("Enter")
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if holds(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "the screen never had {what}:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits until the [`plain`] screen has each phrase, and none of those that begin with `!`.
    #[track_caller]
    pub fn shows(&self, phrases: &[&str]) -> String {
        self.until(&format!("{phrases:?}"), |screen| {
            let screen = plain(screen);
            phrases.iter().all(|phrase| match phrase.strip_prefix('!') {
                Some(unwanted) => !screen.contains(unwanted),
                None => screen.contains(phrase),
            })
        })
    }

    /// Waits until the shell has the terminal again, and checks that it is as it was.
    #[track_caller]
    pub fn is_restored(&self) {
        let state = || self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]);
        self.until("its first screen and a cursor", |_| state() == "0 1\n");
    }

    /// Runs `command` under a shell that leaves the modes alone. [`Self::ends_with`] judges them.
    pub fn start(&self, command: &str) -> &Self {
        let verdict = "stty -g | cmp -s - modes && modes=restored || modes=broken";
        let script = format!("{command}\nstatus=$?\n{verdict}\necho ended $status, modes $modes");
        self.scratch.write("script", script);
        self.enter("printf '\\033[H\\033[2J'; sh script")
    }

    #[track_caller]
    pub fn ends_with(&self, status: i32) -> String {
        let screen = self.shows(&[", modes "]);
        assert!(screen.contains(&format!("ended {status}, modes restored")), "{screen}");
        self.is_restored();
        // Until the next command has cleared it, this screen could be taken for that one's.
        self.enter("printf '\\033[H\\033[2J'").shows(&["!, modes "]);
        screen
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command().arg("kill-server").output();
    }
}
