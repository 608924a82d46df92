//! Java, Node.js and Python, which describe the code that they generate only if they are asked to.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileTypeExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use skidless_binary::running;
use skidless_findings::{Finding, Kind};

use crate::system::procfs;

/// A JVM answers within a second, unless it is stopped or is in a long collection.
const JCMD_PATIENCE: Duration = Duration::from_secs(15);

/// Each variable, with what is added to it. A JVM before 17 would refuse to start without the first.
const SWITCHES: [(Runtime, &str, &str); 3] = [
    (
        Runtime::Java,
        "JAVA_TOOL_OPTIONS",
        "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
         -XX:+PreserveFramePointer",
    ),
    (Runtime::Node, "NODE_OPTIONS", "--perf-prof --interpreted-frames-native-stack"),
    (Runtime::Python, "PYTHONPERFSUPPORT", "1"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Runtime {
    Java,
    Node,
    Python,
}

/// Our own environment as `NAME=VALUE`, with the switches if `has_switches`.
pub(crate) fn environment(has_switches: bool) -> Vec<Vec<u8>> {
    let mut all = Vec::from_iter(std::env::vars_os());
    for (_, name, switches) in SWITCHES.into_iter().filter(|it| has_switches && it.0.can_describe())
    {
        // The user's own options come last, and so win.
        match all.iter_mut().find(|(other, _)| other == name) {
            Some((_, value)) if name.ends_with("OPTIONS") => {
                *value = OsString::from_iter([switches.as_ref(), " ".as_ref(), value.as_os_str()]);
            }
            Some(_) => {}
            None => all.push((name.into(), switches.into())),
        }
    }
    all.into_iter().map(|(name, value)| [name.into_vec(), value.into_vec()].join(&b'=')).collect()
}

impl Runtime {
    /// The runtime whose code is the file at `path`. Python can describe its code from version 3.12.
    pub fn of(path: &[u8]) -> Option<Self> {
        let name = str::from_utf8(path.rsplit(|&byte| byte == b'/').next()?).ok()?;
        let python = name.trim_start_matches("lib").strip_prefix("python3.");
        let minor =
            python.and_then(|it| it.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok());
        match name {
            "libjvm.so" => Some(Self::Java),
            "node" | "nodejs" => Some(Self::Node),
            _ if name.starts_with("libnode.so") => Some(Self::Node),
            _ => minor.is_some_and(|minor: u32| minor >= 12).then_some(Self::Python),
        }
    }

    /// Node writes to its working folder, and to its standard output if it cannot.
    pub fn can_describe(self) -> bool {
        self != Self::Node || rustix::fs::access(".", rustix::fs::Access::WRITE_OK).is_ok()
    }

    /// Whether the process was started with a switch that makes it describe its code. `None` if it has
    /// ended.
    pub fn has_switch(self, pid: u32) -> Option<bool> {
        let read =
            |file| std::fs::read(format!("/proc/{pid}/{file}")).ok().filter(|it| !it.is_empty());
        let text = [read("cmdline")?, read("environ").unwrap_or_default()].concat();
        let switches: &[&str] = match self {
            Self::Java => &["+DumpPerfMapAtExit", "libperf-jvmti", "libperfmap"],
            Self::Node => &["--perf-prof", "--perf_prof", "--perf-basic-prof", "--perf_basic_prof"],
            Self::Python => {
                &["-X\0perf", "-Xperf", "PYTHONPERFSUPPORT=1", "PYTHON_PERF_JIT_SUPPORT=1"]
            }
        };
        let text = String::from_utf8_lossy(&text);
        Some(switches.iter().any(|switch| text.contains(switch)))
    }

    /// `can_be_started` says that the process is, or descends from, the recorded command.
    pub fn finding(self, can_be_started: bool) -> Finding {
        let name = match self {
            Self::Java => "Java",
            Self::Node => "JavaScript",
            Self::Python => "Python",
        };
        let remedy = match self {
            _ if can_be_started && !self.can_describe() => {
                "record with --runtimes, in a working folder that you can write to"
            }
            _ if can_be_started => "record with --runtimes",
            Self::Java => {
                "record with --runtimes; for whole stacks, start java with -XX:+PreserveFramePointer"
            }
            Self::Node => "start node with --perf-prof --interpreted-frames-native-stack",
            Self::Python => "start python with -X perf",
        };
        let message = format!("{name} is running, and its functions will have no names");
        Finding::new(Kind::RuntimeNotDescribed, message).remedy(remedy)
    }
}

fn is_listening(pid: u32, socket: &str) -> bool {
    std::fs::metadata(format!("/proc/{pid}/root{socket}"))
        .is_ok_and(|it| it.file_type().is_socket())
}

/// Has a running JVM write its perf map. `jcmd` comes from our own `PATH`, and never from beside the
/// JVM, whose owner could have put any program there.
pub(crate) fn ask_jvm(pid: u32) -> Option<Finding> {
    let ask = || {
        let mut jcmd = Command::new("jcmd");
        jcmd.args([&pid.to_string(), "Compiler.perfmap"]).stdin(Stdio::null());
        let (mut child, began) =
            (jcmd.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, Instant::now());
        while child.try_wait()?.is_none() && began.elapsed() < JCMD_PATIENCE {
            std::thread::sleep(Duration::from_millis(10));
        }
        child.kill().and_then(|()| child.wait())
    };
    // jcmd sends SIGQUIT unless the JVM listens already, and that ends one which does not catch it.
    let is_safe = procfs::in_signal_set(pid as i32, "SigCgt", libc::SIGQUIT)
        || running::pid_in_container(pid)
            .is_some_and(|inner| is_listening(pid, &format!("/tmp/.java_pid{inner}")));
    if !is_safe {
        let message = format!("the Java process {pid} has no names: jcmd's signal would end it");
        return Some(
            Finding::new(Kind::RuntimeNotDescribed, message).remedy("start java without -Xrs"),
        );
    }
    let why = match ask() {
        Ok(status) if status.success() => return None,
        Ok(status) => status.to_string(),
        Err(error) => error.to_string(),
    };
    let message = format!("jcmd did not get the names of the Java process {pid}: {why}");
    let remedy =
        format!("as its user, run `jcmd {pid} Compiler.perfmap` from a JDK of version 17 or later");
    Some(Finding::new(Kind::RuntimeNotDescribed, message).remedy(remedy))
}
