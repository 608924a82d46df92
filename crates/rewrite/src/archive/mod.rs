//! Bundling a recording with the binaries that it needs.

mod contents;
mod needs;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

use skidless_analysis::findings;
use skidless_engine::archive::{MANIFEST, RECORDING};
use skidless_engine::{Options, Profile, STANDARD_INPUT, Source};
use skidless_findings::{Finding, Kind, Severity};
use skidless_perfdata::{Sequential, Storage};

use crate::{Error, OutputFile};
use contents::Contents;

pub struct Bundled {
    pub samples: u64,
    pub binaries: usize,
    /// `None` for a stream.
    pub bytes: Option<u64>,
    pub findings: Vec<Finding>,
}

pub fn archive(input: &Path, options: Options, output: OutputFile) -> Result<Bundled, Error> {
    let is_stream = input.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
    if is_stream || input == Path::new(STANDARD_INPUT) {
        return Err(Error::IsStream(input.into()));
    }
    let source = Source::open(input)?;
    if source.is_archive() {
        return Err(Error::IsArchive(input.into()));
    }
    let profile = Profile::open(&[input], options)?;
    let (needed, tally) = needs::of(&profile)?;
    let contents = Contents::gather(&profile, &needed)?;
    let mut findings = findings::of(&profile, &tally);
    // What the archive lacks cannot be found on the other machine, however few its samples.
    for finding in findings.iter_mut().filter(|it| it.kind == Kind::MissingBinary) {
        finding.severity = Severity::Warning;
    }
    findings.extend(contents.findings.iter().cloned());
    write(&source, &contents, &output)?;
    let bytes = output.file().metadata().ok().filter(|_| !output.is_stream()).map(|it| it.len());
    output.commit()?;
    Ok(Bundled { samples: tally.samples(), binaries: contents.binaries, bytes, findings })
}

fn write(source: &Source, contents: &Contents, output: &OutputFile) -> Result<(), Error> {
    let failed = Error::writing(output.path());
    let mut encoder = zstd::Encoder::new(output.file(), 0).map_err(&failed)?;
    encoder.include_checksum(true).map_err(&failed)?;
    let mut tar = tar::Builder::new(encoder);
    let manifest = contents.manifest.to_string();
    let mut header = header(manifest.len() as u64, source.written);
    tar.append_data(&mut header, MANIFEST, manifest.as_bytes()).map_err(&failed)?;
    for (number, file) in source.files().iter().enumerate() {
        let ring = number.checked_sub(1).map_or(String::new(), |ring| format!(".{ring}"));
        let name = format!("{RECORDING}/data{ring}");
        append(&mut tar, name.as_ref(), &**file, source.written).map_err(&failed)?;
    }
    for (name, path) in &contents.members {
        let file = File::open(path).map_err(Error::copying(path))?;
        let modified = file.metadata().and_then(|it| it.modified()).ok();
        append(&mut tar, name, &file, modified).map_err(&failed)?;
    }
    tar.into_inner().and_then(zstd::Encoder::finish).map_err(&failed)?;
    Ok(())
}

fn header(size: u64, modified: Option<SystemTime>) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    let age = modified.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    header.set_mtime(age.map_or(0, |age| age.as_secs()));
    header
}

/// A file that is still growing is stored as it was when this began.
fn append(
    tar: &mut tar::Builder<impl io::Write>,
    name: &Path,
    file: &dyn Storage,
    modified: Option<SystemTime>,
) -> io::Result<()> {
    let size = file.size()?;
    let mut bytes = io::BufReader::with_capacity(256 << 10, Sequential::new(file)).take(size);
    tar.append_data(&mut header(size, modified), name, &mut bytes)?;
    if bytes.limit() == 0 {
        Ok(())
    } else {
        Err(io::Error::other(format!("{name:?} shrank meanwhile")))
    }
}
