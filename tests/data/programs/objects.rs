//! Works on objects through vectors, slices, iterators, boxes and a hash map, and writes to `known`
//! where each member lies.

use std::collections::HashMap;
use std::fmt::Write;
use std::hint::black_box;
use std::rc::Rc;

#[derive(Clone, Default)]
struct Reading {
    level: u64,
    sensor: u32,
    flags: u16,
}

struct Step {
    length: u64,
    next: Option<Box<Step>>,
}

struct Route {
    tolls: [u32; 8],
    distance: u64,
}

#[derive(Default)]
struct Visits {
    count: u64,
    last: u64,
}

struct Log {
    readings: Vec<Reading>,
}

#[inline(never)]
fn total(readings: &[Reading]) -> u64 {
    readings.iter().filter(|it| it.flags == 0).map(|it| it.level).sum()
}

#[inline(never)]
fn scattered(log: &Log) -> u64 {
    (0..64).map(|at| u64::from(log.readings[at * 7 % log.readings.len()].sensor)).sum()
}

#[inline(never)]
fn walk(first: &Step) -> u64 {
    std::iter::successors(Some(first), |it| it.next.as_deref()).map(|it| it.length).sum()
}

#[inline(never)]
fn fares(routes: &[Rc<Route>], gate: usize) -> u64 {
    routes.iter().map(|it| it.distance + u64::from(it.tolls[gate])).sum()
}

#[inline(never)]
fn visit(visits: &mut HashMap<u32, Visits>, now: u64) {
    for it in visits.values_mut() {
        it.count += it.last ^ now;
    }
}

fn main() {
    let log = Log { readings: vec![Reading::default(); 64] };
    let step = |next| Some(Box::new(Step { length: 1, next }));
    let first = (0..64).fold(None, |next, _| step(next)).unwrap();
    let routes = Vec::from_iter((0..64).map(|_| Rc::new(Route { tolls: [1; 8], distance: 2 })));
    let mut visits = HashMap::from_iter((0..64).map(|key| (key, Visits::default())));

    let mut lines = String::new();
    macro_rules! known {
        ($objects:expr, $name:literal, $($member:ident),*) => {
            for it in $objects {$(
                let (member, size) = (&it.$member, size_of_val(&it.$member));
                writeln!(lines, "{member:p} {size} {}|{}", $name, stringify!($member)).unwrap();
            )*}
        };
    }
    known!(&log.readings, "objects::Reading", level, sensor, flags);
    known!(std::iter::successors(Some(&*first), |it| it.next.as_deref()), "objects::Step", length, next);
    known!(&routes, "objects::Route", tolls, distance);
    known!(visits.values(), "objects::Visits", count, last);
    std::fs::write("known", lines).unwrap();

    for round in 0..700_000 {
        let log = black_box(&log);
        let sum = total(&log.readings) + scattered(log) + walk(black_box(&first));
        visit(black_box(&mut visits), sum + fares(black_box(&routes), round % 8));
    }
}
