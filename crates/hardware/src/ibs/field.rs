//! The fields of a sample as data, for programs that look them up by name.

use super::cpu::{self, Caps, Cpu, Traits};
use super::{Sample, Unit, fetch, op};

/// What a field's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// 0 or 1.
    Flag,
    /// A quantity or a code, best shown in decimal.
    Count,
    /// An address.
    Address,
    /// A whole register, invalid bits included.
    Register,
}

/// One thing that a [`Sample`] can tell.
#[derive(Debug)]
pub struct Field {
    pub(super) name: &'static str,
    pub(super) description: &'static str,
    pub(super) kind: Kind,
    pub(super) needs: Traits,
    pub(super) read: fn(&Sample) -> Option<u64>,
}

impl Field {
    /// Every field of both units. No two have the same name.
    pub fn all() -> impl Iterator<Item = &'static Field> + Clone {
        op::FIELDS.iter().chain(fetch::FIELDS)
    }

    /// The field with exactly this name.
    pub fn find(name: &str) -> Option<&'static Field> {
        Self::all().find(|field| field.name == name)
    }

    /// The name, such as `dc_miss_lat`, which is also that of a method of [`Sample`].
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it means, in one sentence.
    pub fn description(&self) -> &'static str {
        self.description.trim_start()
    }

    /// What its value is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The unit whose samples have it.
    pub fn unit(&self) -> Unit {
        if self.needs & cpu::OP != 0 { Unit::Op } else { Unit::Fetch }
    }

    /// Whether any sample from this CPU can have it.
    pub fn is_available(&self, cpu: Cpu, caps: Caps) -> bool {
        cpu.traits(caps, self.unit()) & self.needs == self.needs
    }

    /// Its value in `sample`.
    #[inline]
    pub fn read(&self, sample: &Sample) -> Option<u64> {
        (self.read)(sample)
    }
}

/// Makes a method of `Sample` and a row of `FIELDS` out of each line. A line has the field's name,
/// its kind, the traits without which it is absent, and its value where it is valid.
macro_rules! fields {
    ($unit:ident, $sample:ident; $(
        #[doc = $description:literal]
        $name:ident: $kind:ident [$($needs:ident)*] = $value:expr;
    )*) => {
        impl Sample {$(
            #[doc = $description]
            #[inline]
            pub fn $name(&self) -> Option<fields!(@type $kind)> {
                let $sample = self;
                if self.has($unit $(| $needs)*) { Option::from($value) } else { None }
            }
        )*}

        pub(super) static FIELDS: &[Field] = &[$(Field {
            name: stringify!($name),
            description: $description,
            kind: Kind::$kind,
            needs: $unit $(| $needs)*,
            read: |sample| sample.$name().map(Into::into),
        }),*];
    };
    (@type Flag) => { bool };
    (@type $other:ident) => { u64 };
}

pub(super) use fields;
