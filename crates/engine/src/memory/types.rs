//! The type, the member and the static variable that a sample touches.
//!
//! The causing instruction says which, in any recording. Where it does not, a recorded address may.

use skidless_binary::{Data, ElfAddress};

use crate::resolver::slot;
use crate::{BinaryId, Key, Resolver, Sample, SiteId, Texts};

const RECENT_ADDRESSES: usize = 1024;

/// The values of the fields of these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataNames {
    pub type_: Key,
    pub typeoff: Key,
    pub variable: Key,
}

impl DataNames {
    const ABSENT: Self = Self { type_: Key::Absent, typeoff: Key::Absent, variable: Key::Absent };

    fn of(data: Option<Data>, texts: &Texts) -> Self {
        let key = |text: Option<&str>| text.map_or(Key::Absent, |it| Key::Text(texts.intern(it)));
        data.map_or(Self::ABSENT, |Data { object, variable, .. }| Self {
            type_: key(object.type_name()),
            typeoff: key(object.type_and_member().as_deref()),
            variable: key(variable.as_deref()),
        })
    }
}

#[derive(Default)]
struct Known {
    by_site: Vec<Option<DataNames>>,
    by_address: Vec<Option<((BinaryId, ElfAddress), DataNames)>>,
}

impl Resolver<'_> {
    #[inline]
    pub fn data_names(&mut self, sample: &Sample<'_>) -> DataNames {
        let by_code = self.cause(sample).map_or(DataNames::ABSENT, |it| self.names_by_code(it));
        let address = self.access(sample).address.filter(|_| by_code.variable == Key::Absent);
        let Some(Key::Variable(binary, at)) = address.map(|it| self.variable(sample, it)) else {
            return by_code;
        };
        let by_address = self.names_by_address(binary, at);
        match by_code.type_ {
            Key::Absent => by_address,
            _ => DataNames { variable: by_address.variable, ..by_code },
        }
    }

    #[inline]
    fn names_by_code(&mut self, cause: SiteId) -> DataNames {
        if let Some(&Some(known)) = self.cache::<Known>().by_site.get(cause.index()) {
            return known;
        }
        let (site, profile) = (self.site(cause), self.profile);
        let data = profile.binaries.load(site.binary).and_then(|it| it.data_of(site.position));
        let known = &mut self.cache::<Known>().by_site;
        known.resize(known.len().max(cause.index() + 1), None);
        *known[cause.index()].insert(DataNames::of(data, &profile.texts))
    }

    fn names_by_address(&mut self, binary: BinaryId, at: ElfAddress) -> DataNames {
        let (profile, recent) = (self.profile, &mut self.cache::<Known>().by_address);
        recent.resize(RECENT_ADDRESSES, None);
        let known = &mut recent[slot(binary.0, at.0, RECENT_ADDRESSES)];
        known.take_if(|it| it.0 != (binary, at));
        let data = || profile.binaries.load(binary)?.data_at(at);
        known.get_or_insert_with(|| ((binary, at), DataNames::of(data(), &profile.texts))).1
    }
}
