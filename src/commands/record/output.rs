//! The flags that say how samples get from the kernel to a file.

use std::path::PathBuf;

use skidless_binary::BuildIdCache;
use skidless_pmu::{CallGraph, Refusal};
use skidless_record::{Options, Switching};

use super::values;

#[derive(clap::Args)]
pub struct OutputFlags {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// Compress with zstd, at level 1 or as in -z3
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1", value_parser = clap::value_parser!(i32).range(0..=22))]
    compression_level: Option<i32>,
    /// The size of each ring, in pages or with B, K, M or G; by default a tenth of a second's worth
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_size)]
    mmap_pages: Option<usize>,
    /// Stop once the output has this size, such as 500M
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    max_size: Option<u64>,
    /// Begin a new file on SIGUSR2 (signal), at a size (1G) or after a time (30s)
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "signal", value_parser = values::switching)]
    switch_output: Option<Switching>,
    /// Keep only the last N files
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    switch_max_files: Option<u32>,
    /// Add the time to the file's name
    #[arg(long)]
    timestamp_filename: bool,
    /// Keep only the latest samples, and write them on SIGUSR2 and at the end
    #[arg(long)]
    overwrite: bool,
    /// Write a directory, with a thread and a file for each CPU, or at most N
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "cpu", value_parser = values::threads, conflicts_with_all = ["overwrite", "switch_output", "timestamp_filename", "per_thread"])]
    threads: Option<usize>,
    /// Write each sample at once
    #[arg(long)]
    no_buffering: bool,
    /// Drain the rings at this SCHED_FIFO priority
    #[arg(short, long, value_name = "PRIORITY")]
    realtime: Option<u32>,
    /// Do not copy the mapped binaries to the build-id cache, ~/.debug
    #[arg(short = 'N', long)]
    no_buildid_cache: bool,
}

impl OutputFlags {
    pub fn apply(&self, options: &mut Options) -> Result<(), Refusal> {
        options.output = Some(self.output.clone()).filter(|path| path.as_os_str() != "-");
        options.compression = self.compression_level.filter(|&level| level > 0);
        options.ring_size = self.mmap_pages;
        options.max_size = self.max_size.filter(|&size| size > 0);
        options.threads = self.threads;
        options.unbuffered = self.no_buffering;
        options.real_time = self.realtime.filter(|&priority| priority > 0);
        options.cache = if self.no_buildid_cache { None } else { cache()? };
        options.request.overwrite = self.overwrite;
        if let Some(CallGraph::Unwound(bytes)) = options.request.call_graph {
            let eighth = self.mmap_pages.map_or(usize::MAX, |ring| ring / 8);
            let bytes = eighth.min(bytes as usize) as u32;
            options.request.call_graph = Some(match self.threads {
                // The rings hold the recording, and dumps would leave room for few samples.
                _ if self.overwrite => CallGraph::FramePointers(0),
                // Those threads see no mappings, so the reader must unwind.
                Some(_) => CallGraph::Dwarf(bytes),
                None => CallGraph::Unwound(bytes),
            });
        }
        let switching = self.switch_output.unwrap_or_default();
        if self.overwrite && switching.at_size.is_some() {
            let cause = "with --overwrite, the file does not grow until it is dumped";
            return Err(Refusal::mistake(cause, "switch the output on a signal or after a time"));
        }
        options.switching = Switching {
            on_signal: switching.on_signal || (self.overwrite && options.output.is_some()),
            keep: self.switch_max_files.map(|files| files as usize),
            stamp_last: switching.is_on() || self.timestamp_filename,
            ..switching
        };
        Ok(())
    }
}

pub fn cache() -> Result<Option<BuildIdCache>, Refusal> {
    const LIMIT: &str = "SKIDLESS_CACHE_SIZE";
    let cache = BuildIdCache::default_folder().map(BuildIdCache::new);
    let Some(text) = std::env::var(LIMIT).ok().filter(|it| !it.is_empty()) else {
        return Ok(cache);
    };
    let mistake = |remedy| Refusal::mistake(format!("{LIMIT} is {text:?}"), remedy);
    let limit = values::size(text.trim()).map_err(mistake)?;
    Ok(cache.map(|cache| cache.with_limit(limit)))
}
