//! What is known of the value in a register, and the arithmetic on that knowledge.

use std::rc::Rc;

use crate::dwarf::{TypeId, Types};

/// An address seldom has more meanings that matter: an object, its first member, and a cast.
const MOST_TARGETS: usize = 4;

/// The greatest common divisor. That of zero and a number is the number.
pub fn gcd(mut one: u64, mut other: u64) -> u64 {
    while other != 0 {
        (one, other) = (other, one % other);
    }
    one
}

/// `offset` plus any multiple of `stride`. With a stride of zero it is a constant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Amount {
    pub offset: i64,
    pub stride: u64,
}

impl Amount {
    pub const ANY: Self = Self { offset: 0, stride: 1 };

    pub fn exactly(offset: i64) -> Self {
        Self { offset, stride: 0 }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            offset: self.offset.wrapping_add(other.offset),
            stride: gcd(self.stride, other.stride),
        }
    }

    pub fn times(self, factor: i64) -> Self {
        let product =
            self.offset.checked_mul(factor).zip(self.stride.checked_mul(factor.unsigned_abs()));
        product.map_or(Self::ANY, |(offset, stride)| Self { offset, stride })
    }

    /// Covers both, and keeps its own offset.
    pub fn or(self, other: Self) -> Self {
        Self {
            stride: gcd(gcd(self.stride, other.stride), self.offset.abs_diff(other.offset)),
            ..self
        }
    }
}

/// A place in the stack frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Slot {
    /// In a realigned frame, the distance from the stack pointer to the frame address is not known.
    pub is_from_stack_pointer: bool,
    pub offset: i64,
}

/// What an address is counted from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Object(TypeId),
    /// The border between two arrays.
    Between {
        below: TypeId,
        above: TypeId,
    },
    Static(u64),
    Frame(Slot),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub origin: Origin,
    pub amount: Amount,
}

impl Target {
    fn size(&self, types: Types<'_, '_>) -> u64 {
        match self.origin {
            Origin::Object(type_) => types.shape(type_).size,
            _ => u64::MAX,
        }
    }

    /// An address that has moved from a hash table's control bytes by whole entries is at an entry.
    fn settled(self, types: Types<'_, '_>) -> Self {
        match self.origin {
            Origin::Between { below, .. }
                if self.amount.stride > 1 && self.amount.stride == types.shape(below).size =>
            {
                Self { origin: Origin::Object(below), ..self }
            }
            _ => self,
        }
    }

    fn has_origin_of(&self, other: &Self, types: Types<'_, '_>) -> bool {
        match (self.origin, other.origin) {
            (Origin::Object(one), Origin::Object(other)) => types.is_same(one, other),
            (one, other) => one == other,
        }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Value {
    /// The analysis has not got here yet.
    Pending,
    Number(Amount),
    /// A number or an address.
    Unknown,
    /// An address, with all that it is known to lead into, the latest knowledge first.
    Address(Rc<[Target]>),
    /// What is known of it disagrees, so nothing that is computed from it has a type.
    Conflict,
}

impl Value {
    pub fn at(origin: Origin) -> Self {
        Self::Address([Target { origin, amount: Amount::exactly(0) }].into())
    }

    pub fn targets(&self) -> &[Target] {
        if let Self::Address(targets) = self { targets } else { &[] }
    }

    fn of(targets: impl Iterator<Item = Target>) -> Self {
        let targets = Rc::<[Target]>::from_iter(targets);
        if targets.is_empty() { Self::Conflict } else { Self::Address(targets) }
    }

    /// Its value as an index.
    pub fn amount(&self) -> Amount {
        if let Self::Number(amount) = self { *amount } else { Amount::ANY }
    }

    fn moved(&self, by: Amount) -> Self {
        match self {
            _ if by == Amount::exactly(0) => self.clone(),
            Self::Number(amount) => Self::Number(amount.plus(by)),
            Self::Address(all) => {
                Self::of(all.iter().map(|it| Target { amount: it.amount.plus(by), ..*it }))
            }
            other => other.clone(),
        }
    }

    /// `self + other * factor`.
    pub fn plus(&self, other: &Self, factor: i64, types: Types<'_, '_>) -> Self {
        match (self, other, factor) {
            (Self::Pending, ..) | (_, Self::Pending, _) => Self::Pending,
            (Self::Address(own), Self::Address(others), -1) => {
                // Adding the distance between unlike objects to one of them leads to the other.
                let alike = own.iter().find_map(|it| {
                    let other = others.iter().find(|other| it.has_origin_of(other, types))?;
                    let size = if let Origin::Object(_) = it.origin { it.size(types) } else { 0 };
                    let apart = it.amount.plus(other.amount.times(-1));
                    Some(apart.plus(Amount { offset: 0, stride: size }))
                });
                alike.map_or(Self::Conflict, Self::Number)
            }
            (_, Self::Address(_) | Self::Conflict, -1) => Self::Conflict,
            (_, Self::Conflict, 1) => Self::Conflict,
            // A variable may be described as a register plus the address of a static array.
            (Self::Address(own), Self::Address(_), 1) => match own[..] {
                [Target { origin: Origin::Static(address), amount }] => {
                    other.moved(amount.plus(Amount::exactly(address.cast_signed())))
                }
                _ => Self::Conflict,
            },
            (Self::Number(_) | Self::Unknown, Self::Address(_), 1) => other.moved(self.amount()),
            (Self::Number(_), Self::Unknown, 1) => Self::Unknown,
            _ => self.moved(other.amount().times(factor)),
        }
    }

    /// The same with the news that it leads to `target`.
    pub fn with(&self, target: Target, types: Types<'_, '_>) -> Self {
        if *self == Self::Pending || self.targets().first() == Some(&target) {
            return self.clone();
        }
        let mut all = vec![target];
        for known in self.targets() {
            if !known.has_origin_of(&target, types) {
                all.push(*known);
                continue;
            }
            // That the pointer moves by whole objects shows that they form an array.
            let both = target.amount.or(known.amount);
            if both.stride.is_multiple_of(target.size(types)) {
                all[0].amount = both;
            }
        }
        if all.len() > MOST_TARGETS {
            let smallest = (1..all.len()).rev().min_by_key(|&it| all[it].size(types));
            all.remove(smallest.unwrap_or(MOST_TARGETS));
        }
        Self::Address(all.into())
    }

    /// The value where two paths meet.
    pub fn or(&self, other: &Self, types: Types<'_, '_>) -> Self {
        match (self, other) {
            _ if self == other => self.clone(),
            (Self::Pending, it) | (it, Self::Pending) => it.clone(),
            (Self::Conflict, _) | (_, Self::Conflict) => Self::Conflict,
            (Self::Number(one), Self::Number(other)) => Self::Number(one.or(*other)),
            (Self::Address(own), Self::Address(others)) => Self::of(own.iter().filter_map(|it| {
                let mut pairs = others
                    .iter()
                    .flat_map(|&other| [(*it, other), (it.settled(types), other.settled(types))]);
                let (it, other) = pairs.find(|(it, other)| it.has_origin_of(other, types))?;
                Some(Target { amount: it.amount.or(other.amount), ..it })
            })),
            // The number is a null pointer, or stands for one.
            (it @ Self::Address(_), Self::Number(_)) | (Self::Number(_), it @ Self::Address(_)) => {
                it.clone()
            }
            // Both are one variable's values, so they have its type. But what either is a part of,
            // or was cast to, says nothing of the other.
            (Self::Address(all), Self::Unknown) | (Self::Unknown, Self::Address(all)) => {
                let is_start = |it: &Target| {
                    it.size(types) < u64::MAX
                        && it.amount.offset.unsigned_abs().is_multiple_of(it.size(types))
                };
                let plainest = all
                    .iter()
                    .map(|it| it.settled(types))
                    .filter(is_start)
                    .min_by_key(|it| it.size(types));
                plainest.map_or(Self::Unknown, |it| Self::Address([it].into()))
            }
            _ => Self::Unknown,
        }
    }

    /// The same value with the offsets of `earlier`, where those say the same. This keeps a loop's
    /// pointer at its first value.
    pub fn counted_as(self, earlier: &Self) -> Self {
        let keep = |new: Amount, old: Amount| match new
            .offset
            .abs_diff(old.offset)
            .is_multiple_of(new.stride)
        {
            true => Amount { offset: old.offset, ..new },
            false => new,
        };
        match (&self, earlier) {
            _ if self == *earlier => self,
            (Self::Number(new), Self::Number(old)) => Self::Number(keep(*new, *old)),
            (Self::Address(new), Self::Address(old)) => Self::of(new.iter().map(|it| {
                let old = old.iter().find(|old| old.origin == it.origin);
                Target { amount: old.map_or(it.amount, |old| keep(it.amount, old.amount)), ..*it }
            })),
            _ => self,
        }
    }
}
