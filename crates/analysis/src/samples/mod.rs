//! Samples and stacks as exports need them.

mod locator;
mod series;

pub use locator::{Call, Detail, Location, Locator, Step};
pub use series::{Point, Series, Track, series};

use foldhash::HashMap;
use skidless_engine::Profile;

/// Each event's name, by its id. Readers add up what has one name, so a repeated one is numbered.
pub fn distinct_event_names(profile: &Profile) -> Vec<String> {
    let mut seen = HashMap::<&str, u32>::default();
    let names = profile.events().iter().map(|event| {
        match *seen.entry(&event.name).and_modify(|count| *count += 1).or_insert(1) {
            1 => event.name.clone(),
            count => format!("{}#{count}", event.name),
        }
    });
    names.collect()
}
