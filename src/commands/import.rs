//! `skidless import`.

use std::ffi::OsStr;
use std::num::NonZeroU64;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use skidless_hardware::pebs::{Abi, DebugStore, Drain, Format};
use skidless_rewrite::OutputFile;
use skidless_rewrite::import::{self, Accesses, Decoding, Import, Region};

#[derive(Clone, Copy, clap::ValueEnum)]
enum AccessKind {
    /// The load latency event of a big core from Sandy Bridge to Golden Cove
    Loads,
    Stores,
    /// Use only the address and the latency
    Other,
}

#[derive(clap::Args)]
pub struct Args {
    /// The record format, 0 to 6: bits 8 to 11 of IA32_PERF_CAPABILITIES
    #[arg(long, value_name = "FORMAT", value_parser = record_format)]
    pebs: Format,
    /// The buffer's bytes from its base to its index, or - for standard input
    dump: PathBuf,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// An ELF file that was loaded, with the hex address of its first page unless it lay where it was linked
    #[arg(long, value_name = "FILE[@ADDRESS]")]
    map: Vec<PathBuf>,
    /// A copy of /proc/PID/maps, to say the same of a whole process
    #[arg(long, value_name = "FILE")]
    maps: Option<PathBuf>,
    /// A copy of the debug-store area, whose index says how much of the dump is filled
    #[arg(long, value_name = "FILE")]
    debug_store: Option<PathBuf>,
    /// The counters that used PEBS, in hex, as in IA32_PEBS_ENABLE [default: all]
    #[arg(long, value_name = "MASK", value_parser = hexadecimal)]
    counters: Option<u64>,
    /// What the memory words are of [default: loads, where a record has a latency]
    #[arg(long, value_name = "KIND")]
    accesses: Option<AccessKind>,
    /// The events that each record stands for
    #[arg(short = 'c', long, value_name = "N", default_value = "1")]
    period: NonZeroU64,
    /// The rate of the time-stamp counter, to turn it into nanoseconds
    #[arg(long, value_name = "KHZ")]
    tsc_khz: Option<NonZeroU64>,
    /// The code ran in 32-bit mode, which has no r8 to r15
    #[arg(long = "32-bit")]
    is_32_bit: bool,
    /// The name to give the samples' thread
    #[arg(long, value_name = "NAME", default_value = "pebs")]
    comm: String,
}

fn record_format(text: &str) -> Result<Format, &'static str> {
    text.parse().ok().and_then(Format::new).ok_or("give a record format from 0 to 6")
}

fn hexadecimal(text: &str) -> Result<u64, &'static str> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).map_err(|_| "give a number such as 0x3")
}

/// A name may hold an `@` of its own.
fn file_and_address(word: &Path) -> (&Path, Option<u64>) {
    let mut parts = word.as_os_str().as_bytes().rsplitn(2, |&byte| byte == b'@');
    let address = parts.next().and_then(|it| hexadecimal(str::from_utf8(it).ok()?).ok());
    match (parts.next(), address) {
        (Some(path), Some(_)) if !word.exists() => (OsStr::from_bytes(path).as_ref(), address),
        _ => (word, None),
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    import::read_input(path).with_context(|| format!("cannot read {path:?}; check the path"))
}

impl Args {
    fn inputs(&self) -> Vec<&Path> {
        let files = [&self.dump].into_iter().chain(&self.maps).chain(&self.debug_store);
        files
            .map(PathBuf::as_path)
            .chain(self.map.iter().map(|it| file_and_address(it).0))
            .collect()
    }

    fn regions(&self) -> anyhow::Result<Vec<Region>> {
        let mut regions = self.maps.as_deref().map_or(Ok(Vec::new()), import::regions_of_maps)?;
        for (path, base) in self.map.iter().map(|word| file_and_address(word)) {
            regions.extend(import::regions_of_binary(path, base)?);
        }
        Ok(regions)
    }

    fn records<'a>(&self, dump: &'a [u8]) -> anyhow::Result<Drain<'a>> {
        let counters = self.counters.unwrap_or(u64::MAX);
        let Some(path) = &self.debug_store else {
            return Ok(Drain::new(self.pebs, dump, counters));
        };
        let store = DebugStore::parse(&read(path)?).with_context(|| {
            format!("{path:?} is too short for a debug-store area; give its first 56 bytes or more")
        })?;
        Ok(store.drain(self.pebs, dump, counters))
    }

    fn decoding(&self) -> Decoding {
        Decoding {
            abi: if self.is_32_bit { Abi::Bits32 } else { Abi::Bits64 },
            period: self.period.get(),
            tsc_khz: self.tsc_khz,
            accesses: self.accesses.map(|kind| match kind {
                AccessKind::Loads => Accesses::Loads,
                AccessKind::Stores => Accesses::Stores,
                AccessKind::Other => Accesses::Other,
            }),
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let output = OutputFile::create(&args.output, &args.inputs())?;
    let (dump, regions) = (read(&args.dump)?, args.regions()?);
    let (records, decoding) = (args.records(&dump)?, args.decoding());
    let import = Import { records, decoding, regions: &regions, comm: &args.comm };
    let report = import.survey();
    anyhow::ensure!(
        report.records > 0,
        "{:?} holds no PEBS record of format {} ({report}); check the format and the dump",
        args.dump,
        args.pebs.number()
    );
    crate::rewriting::announce(&import.write(output)?, &args.output);
    Ok(ExitCode::SUCCESS)
}
