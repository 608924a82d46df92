//! A progress bar for work that takes over a second.

use std::io::IsTerminal;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use skidless_engine::{Progress, Stage};

const PATIENCE: Duration = Duration::from_secs(1);

/// `None` if the display was ended before it began.
static BAR: OnceLock<Option<ProgressBar>> = OnceLock::new();

pub fn on_terminal() -> Option<Progress> {
    let start = Instant::now();
    let show = move |stage, done, total| {
        if start.elapsed() >= PATIENCE
            && let Some(bar) = BAR.get_or_init(new_bar).as_ref().filter(|bar| !bar.is_finished())
        {
            bar.set_prefix(if stage == Stage::Indexing { "indexing" } else { "reading" });
            bar.set_length(total);
            bar.set_position(done);
        }
    };
    std::io::stderr().is_terminal().then(|| Arc::new(show) as Progress)
}

fn new_bar() -> Option<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix:8} {bar:30} {percent:>3}%").ok()?;
    Some(ProgressBar::new(1).with_style(style))
}

pub fn clear() {
    if let Some(bar) = BAR.get_or_init(|| None) {
        bar.finish_and_clear();
    }
}
