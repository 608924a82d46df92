//! `record --heap`. A library that is preloaded into the command logs its allocations in shared
//! memory. The event loop takes the logs out with each pass, and the writer replays them beside the
//! samples. So the file gets each sample's allocation site, and never the log.

mod bursts;
mod library;
mod rings;
mod sites;

pub(crate) use bursts::ThreadLog;
pub(crate) use rings::{HeapMemory, HeapRings, Logs};
pub(crate) use sites::HeapSites;

use skidless_pmu::Refusal;

use crate::{Error, Options, Target};

/// `None` without `--heap`. Otherwise it adds what the command needs to `environment`.
pub(crate) fn prepare(
    options: &Options,
    environment: &mut Vec<Vec<u8>>,
) -> Result<Option<HeapRings>, Error> {
    if !options.request.heap {
        return Ok(None);
    }
    let Some(program) = options.command.first().filter(|_| options.target == Target::Command)
    else {
        let cause =
            "--heap can follow only a program that skidless starts, from its first allocation";
        return Err(Refusal::mistake(cause, "give a command, without -p, -t, -u, -a or -C").into());
    };
    let findings = library::check_program(program)?;
    let (library, rings) = (library::install()?, HeapRings::new(&options.request, findings)?);
    let variables = [
        ("LD_PRELOAD", library.as_os_str().as_encoded_bytes()),
        // AddressSanitizer would end a program in which its own library is not the first.
        ("ASAN_OPTIONS", b"verify_asan_link_order=0"),
    ];
    for (name, value) in variables {
        let earlier = environment.extract_if(.., |it| is_variable(it, name)).last();
        let rest = earlier.map_or(Vec::new(), |it| [b":", &it[name.len() + 1..]].concat());
        environment.push([name.as_bytes(), b"=", value, &rest].concat());
    }
    let name = skidless_heap::protocol::VARIABLE.to_string_lossy();
    environment.retain(|it| !is_variable(it, &name));
    environment.push(format!("{name}={}", rings.path()).into());
    Ok(Some(rings))
}

fn is_variable(entry: &[u8], name: &str) -> bool {
    entry.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
}
