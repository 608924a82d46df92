//! The text of source files, read once each.

use std::sync::Arc;

use foldhash::HashMap;
use skidless_binary::{Binary, Finder, SourceLine, Unavailable};
use skidless_findings::{Finding, Kind};

/// A file that could not be read has no lines.
#[derive(Default)]
pub struct Sources(HashMap<Arc<str>, (Vec<String>, Option<Finding>)>);

impl Sources {
    pub fn text(&self, line: &SourceLine) -> Option<&str> {
        Some(self.0.get(&line.file)?.0.get((line.line as usize).checked_sub(1)?)?)
    }

    /// What is wrong with a file that was loaded.
    pub fn finding(&self, path: &str) -> Option<&Finding> {
        self.0.get(path)?.1.as_ref()
    }

    /// Reads the file, unless that has been done, and says what is wrong with it.
    pub fn load(&mut self, path: &Arc<str>, binary: &Binary, finder: &Finder) -> Option<Finding> {
        if self.0.contains_key(path) {
            return None;
        }
        let file = finder.source_file(binary, path);
        let lines = file.iter().flat_map(|file| file.text.lines()).map(str::to_owned);
        let lines = lines.collect();
        let is_own = !binary.is_library_source(path);
        let finding = match file {
            Ok(file) => {
                file.modified.zip(binary.modified()).is_some_and(|it| it.0 > it.1).then(|| {
                    let message = format!(
                        "the source file {path} is newer than the binary, so its lines may not be \
                     those that were compiled; rebuild and record again, or restore the file"
                    );
                    Finding::new(Kind::SourceNewer, message)
                })
            }
            Err(why) => {
                let message = match why {
                    Unavailable::Missing => format!(
                        "the source file {path} was not found, so only line numbers are shown; \
                         restore it, give --prefix a folder that holds it, or set DEBUGINFOD_URLS"
                    ),
                    _ => format!("no source text: {why}; {}", why.remedy()),
                };
                Some(Finding::new(Kind::MissingSource, message).warn_if(is_own))
            }
        };
        self.0.insert(Arc::clone(path), (lines, finding.clone()));
        finding
    }
}
