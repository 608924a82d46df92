//! A first scan, which only meets the functions and source files. Their labels depend on each other,
//! so all must be known before the first row group is written.

use skidless_analysis::samples::{Detail, Locator};
use skidless_engine::branches::{Cleaning, Hop};
use skidless_engine::{Error, Field, Fold, Profile, Resolver, Role, Sample, Selection};

use super::schema::Part;

pub fn learn(profile: &Profile, selection: &Selection, parts: &[Part]) -> Result<(), Error> {
    let names_code = |field: &&Field| field.role == Role::Function || field.is_about_source();
    let all = parts.iter().flat_map(|part| match part {
        Part::Field(field) => std::slice::from_ref(field),
        Part::Branches(fields) => fields,
        _ => &[],
    });
    let (of_branch, of_sample): (Vec<_>, Vec<_>) =
        all.filter(names_code).partition(|field| field.is_of_branch());
    let has_stacks = parts.iter().any(|part| matches!(part, Part::Stack));
    let new = || Names {
        of_sample: &of_sample,
        of_branch: &of_branch,
        locator: has_stacks.then(|| Locator::new(Detail::as_in_reports(profile))),
        hops: Vec::new(),
    };
    profile.scan(selection, new).map(drop)
}

struct Names<'f> {
    of_sample: &'f [&'f Field],
    of_branch: &'f [&'f Field],
    locator: Option<Locator>,
    hops: Vec<Hop>,
}

impl Fold for Names<'_> {
    type Part = ();

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        self.of_sample.iter().for_each(|field| _ = field.read(sample, resolver));
        if let Some(locator) = &mut self.locator {
            locator.walk(sample, resolver);
        }
        if !self.of_branch.is_empty() {
            resolver.branches(sample, &mut Cleaning::default(), &mut self.hops);
        }
        for &hop in &self.hops {
            self.of_branch.iter().for_each(|field| _ = field.read_branch(hop, resolver));
        }
    }

    fn looks_ahead(&self) -> bool {
        true
    }

    fn finish(self, _: &mut Resolver<'_>) {}
}
