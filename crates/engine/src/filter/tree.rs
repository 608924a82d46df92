//! A compiled expression. Runs of one operator are lists, so only brackets add depth.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use skidless_hardware::ibs;

use crate::Field;

pub(super) enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    Has(Field),
    Compare(Number, Comparison, Number),
    Within(Number, Vec<RangeInclusive<i128>>),
    /// Whether the field fits any of the patterns is `wanted`. `slot` numbers such tests.
    Text {
        field: Field,
        patterns: Vec<Pattern>,
        wanted: bool,
        slot: usize,
    },
    SameText {
        left: Field,
        right: Field,
        wanted: bool,
    },
    Pseudo(&'static ibs::Event),
    MaskedMatch {
        byte: usize,
        mask: u8,
        value: u8,
    },
    AnySet {
        byte: usize,
        mask: u16,
    },
}

pub(super) enum Pattern {
    Exact(String),
    Glob(String),
}

impl Pattern {
    pub fn fits(&self, text: &str) -> bool {
        match self {
            Self::Exact(expected) => expected == text,
            Self::Glob(pattern) => skidless_pmu::matches_glob(pattern, text),
        }
    }
}

pub(super) enum Number {
    Literal(Scalar),
    Field(Field),
    /// The low 64 bits, in two's complement.
    Signed(Box<Number>),
    /// From left to right.
    Chain(Box<Number>, Vec<(Operator, Number)>),
}

/// Integers are wide enough for signed and unsigned fields to compare by their values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scalar {
    Integer(i128),
    Real(f64),
}

impl From<u64> for Scalar {
    fn from(number: u64) -> Self {
        Self::Integer(number.into())
    }
}

impl Scalar {
    #[inline]
    pub fn integer(self) -> Option<i128> {
        if let Self::Integer(number) = self { Some(number) } else { None }
    }

    fn real(self) -> Option<f64> {
        if let Self::Real(number) = self { Some(number) } else { Some(self.integer()? as f64) }
    }

    #[inline]
    fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(left), Self::Integer(right)) => Some(left.cmp(&right)),
            _ => self.real()?.partial_cmp(&other.real()?),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

impl Comparison {
    pub const SYMBOLS: [(&str, Self); 6] = [
        ("==", Self::Equal),
        ("!=", Self::Unequal),
        ("<", Self::Less),
        ("<=", Self::AtMost),
        (">", Self::Greater),
        (">=", Self::AtLeast),
    ];

    #[inline]
    pub fn holds(self, left: Scalar, right: Scalar) -> bool {
        let Some(order) = left.order(right) else { return self == Self::Unequal };
        match self {
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
        }
    }
}

/// `None` where there is no result, as for a division by zero.
pub(super) type Operator = fn(i128, i128) -> Option<i128>;

/// By precedence, from the loosest.
pub(super) const OPERATORS: [&[(&str, Operator)]; 6] = [
    &[("|", |left, right| Some(left | right))],
    &[("^", |left, right| Some(left ^ right))],
    &[("&", |left, right| Some(left & right))],
    &[
        ("<<", |left, right| left.checked_mul(2i128.checked_pow(right.try_into().ok()?)?)),
        (">>", |left, right| left.checked_shr(right.try_into().ok()?)),
    ],
    &[("+", i128::checked_add), ("-", i128::checked_sub)],
    &[("*", i128::checked_mul), ("/", i128::checked_div), ("%", i128::checked_rem)],
];
