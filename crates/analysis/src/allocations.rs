//! The bytes that each place allocated, and those of them that were never freed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skidless_engine::{Error, EventId, Field, Profile, Scan, Selection, Tally, Value, Weight};
use skidless_heap::Bytes;

use crate::aggregate::{Grouped, Labels, group_by};

/// Periods are bytes. A figure is `None` if its event is not selected.
#[derive(Clone, Debug, Default)]
pub struct Site<'p> {
    /// The values of the keys.
    pub values: Vec<Value<'p>>,
    /// The innermost of the user's own.
    pub function: Option<Value<'p>>,
    pub allocated: Option<Weight>,
    pub live: Option<Weight>,
}

pub struct Allocations<'p> {
    /// The sum of the sites. It has no values.
    pub all: Site<'p>,
    /// Those that allocated the most come first.
    pub sites: Vec<Site<'p>>,
}

/// The names of the events for allocated and for live bytes.
pub fn event_names() -> [&'static str; 2] {
    Bytes::ALL.map(Bytes::event_name)
}

pub fn by_site<'p>(
    profile: &'p Profile,
    selection: &Selection,
    keys: &[Field],
) -> Result<(Allocations<'p>, Tally), Error> {
    let events = Bytes::ALL.map(|bytes| {
        let all = (0..).map(EventId).zip(profile.events());
        let own = all.filter(|(_, it)| Bytes::of(&it.attr) == Some(bytes)).map(|it| it.0);
        Vec::from_iter(own.filter(|&event| selection.has_event(profile, event)))
    });
    let selection = Selection { events: Some(events.concat()), ..selection.clone() };
    let fields = [keys, &[crate::waits::function()]].concat();
    let (grouped, tally): (Grouped<Weight>, _) =
        Scan::alone(profile, &selection, |scan| group_by(scan, &fields))?;

    let (mut labels, mut sums) = (Labels::new(profile, &fields), BTreeMap::<_, [Weight; 2]>::new());
    for (column, events) in events.iter().enumerate() {
        for (keys, &weight) in grouped.rows(events, &mut labels).iter() {
            let values = Vec::from_iter(keys.iter().map(|&key| profile.show(key)));
            sums.entry(values).or_default()[column] += weight;
        }
    }
    let site = |mut values: Vec<Value<'p>>, weights: [Weight; 2]| {
        let [allocated, live] = [0, 1].map(|it| (!events[it].is_empty()).then_some(weights[it]));
        Site { function: values.pop(), values, allocated, live }
    };
    let totals = [0, 1].map(|column| sums.values().map(|it| it[column]).sum());
    let mut sites = Vec::from_iter(sums.into_iter().map(|(values, it)| site(values, it)));
    sites.sort_by_key(|it| Reverse([it.allocated, it.live].map(|it| it.map(|it| it.period))));
    Ok((Allocations { all: site(Vec::new(), totals), sites }, tally))
}
