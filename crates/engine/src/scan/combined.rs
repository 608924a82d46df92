//! Several folds over one pass through the recording.

use std::sync::{Arc, Mutex, PoisonError};

use super::Fold;
use crate::ibs::{Bundle, BundleWeight};
use crate::{Error, Profile, Resolver, Sample, Selection, SiteId, Tally};

/// Analyses add their folds, and each gets a [`Pending`] result. Then [`Scan::run`] feeds them all.
pub struct Scan<'a> {
    pub profile: &'a Profile,
    pub selection: &'a Selection,
    members: Vec<NewMember<'a>>,
}

type NewMember<'a> = Box<dyn Fn() -> Box<dyn Member + 'a> + Sync + 'a>;

/// A result that can be had once its scan has run.
pub struct Pending<'a, T>(Box<dyn FnOnce(&Tally) -> T + 'a>);

impl<'a, T: 'a> Pending<'a, T> {
    pub fn get(self, tally: &Tally) -> T {
        (self.0)(tally)
    }

    pub fn map<U>(self, finish: impl FnOnce(T, &Tally) -> U + 'a) -> Pending<'a, U> {
        Pending(Box::new(|tally| finish(self.get(tally), tally)))
    }
}

impl<'a> Scan<'a> {
    pub fn new(profile: &'a Profile, selection: &'a Selection) -> Self {
        Self { profile, selection, members: Vec::new() }
    }

    /// A scan for one analysis.
    pub fn alone<T: 'a>(
        profile: &'a Profile,
        selection: &'a Selection,
        request: impl FnOnce(&mut Self) -> Pending<'a, T>,
    ) -> Result<(T, Tally), Error> {
        let mut scan = Self::new(profile, selection);
        let pending = request(&mut scan);
        let tally = scan.run()?;
        Ok((pending.get(&tally), tally))
    }

    /// The result is each worker's part.
    pub fn add<F: Fold + 'a>(
        &mut self,
        new_fold: impl Fn() -> F + Sync + 'a,
    ) -> Pending<'a, Vec<F::Part>> {
        let parts = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&parts);
        self.members.push(Box::new(move || Box::new((new_fold(), Arc::clone(&shared)))));
        Pending(Box::new(move |_| {
            std::mem::take(&mut parts.lock().unwrap_or_else(PoisonError::into_inner))
        }))
    }

    pub fn run(self) -> Result<Tally, Error> {
        let members = || Members(self.members.iter().map(|new| new()).collect());
        Ok(self.profile.scan(self.selection, members)?.1)
    }
}

/// A [`Fold`] whose type is forgotten, with the place for its part.
trait Member {
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>);
    fn add_bundle(&mut self, _: &Sample<'_>, _: Bundle, _: BundleWeight, _: &mut Resolver<'_>);
    /// Whether it takes bundles, and whether it looks ahead.
    fn hints(&self) -> (bool, bool);
    fn expect(&self, sites: &[SiteId]);
    fn finish(self: Box<Self>, resolver: &mut Resolver<'_>);
}

impl<F: Fold> Member for (F, Arc<Mutex<Vec<F::Part>>>) {
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        self.0.add(sample, resolver);
    }

    fn add_bundle(
        &mut self,
        sample: &Sample<'_>,
        bundle: Bundle,
        weight: BundleWeight,
        resolver: &mut Resolver<'_>,
    ) {
        self.0.add_bundle(sample, bundle, weight, resolver);
    }

    fn hints(&self) -> (bool, bool) {
        (self.0.takes_bundles(), self.0.looks_ahead())
    }

    fn expect(&self, sites: &[SiteId]) {
        self.0.expect(sites);
    }

    fn finish(self: Box<Self>, resolver: &mut Resolver<'_>) {
        let part = self.0.finish(resolver);
        self.1.lock().unwrap_or_else(PoisonError::into_inner).push(part);
    }
}

struct Members<'a>(Vec<Box<dyn Member + 'a>>);

impl Fold for Members<'_> {
    type Part = ();

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        self.0.iter_mut().for_each(|it| it.add(sample, resolver));
    }

    fn takes_bundles(&self) -> bool {
        self.0.iter().all(|it| it.hints().0)
    }

    fn add_bundle(
        &mut self,
        sample: &Sample<'_>,
        bundle: Bundle,
        weight: BundleWeight,
        resolver: &mut Resolver<'_>,
    ) {
        self.0.iter_mut().for_each(|it| it.add_bundle(sample, bundle, weight, resolver));
    }

    fn looks_ahead(&self) -> bool {
        self.0.iter().any(|it| it.hints().1)
    }

    fn expect(&self, sites: &[SiteId]) {
        self.0.iter().for_each(|it| it.expect(sites));
    }

    fn finish(self, resolver: &mut Resolver<'_>) {
        self.0.into_iter().for_each(|it| it.finish(resolver));
    }
}
