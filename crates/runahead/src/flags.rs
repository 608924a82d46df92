//! The flags, in a form that is cheap to write: most are overwritten before anything reads them.

use iced_x86::ConditionCode;

#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    pub carry: bool,
    pub overflow: bool,
    pub zero: bool,
    pub sign: bool,
    /// PF is this byte's parity.
    pub low_byte: u8,
    /// AF is bit 4.
    pub carries: u8,
    pub direction: bool,
}

impl Flags {
    pub fn from_rflags(rflags: u64) -> Self {
        let [carry, parity, adjust, zero, sign, direction, overflow] =
            [0, 2, 4, 6, 7, 10, 11].map(|bit| rflags >> bit & 1 != 0);
        Self {
            carry,
            overflow,
            zero,
            sign,
            low_byte: u8::from(!parity),
            carries: u8::from(adjust) << 4,
            direction,
        }
    }

    fn parity(&self) -> bool {
        self.low_byte.count_ones().is_multiple_of(2)
    }

    /// Sets ZF, SF and PF from a result of `size` bytes, and CF and OF as given.
    #[inline(always)]
    pub fn set(&mut self, result: u64, size: u8, carry: bool, overflow: bool) {
        let top = result << (64 - 8 * size);
        self.zero = top == 0;
        self.sign = (top as i64) < 0;
        self.low_byte = result as u8;
        self.carry = carry;
        self.overflow = overflow;
    }

    /// Sets ZF, PF and CF as given, and clears OF, SF and AF.
    #[inline(always)]
    pub fn set_only(&mut self, zero: bool, parity: bool, carry: bool) {
        *self = Self {
            zero,
            carry,
            low_byte: u8::from(!parity),
            direction: self.direction,
            ..Self::default()
        };
    }

    #[inline(always)]
    pub fn holds(&self, condition: ConditionCode) -> bool {
        match condition {
            ConditionCode::None => true,
            ConditionCode::o => self.overflow,
            ConditionCode::no => !self.overflow,
            ConditionCode::b => self.carry,
            ConditionCode::ae => !self.carry,
            ConditionCode::e => self.zero,
            ConditionCode::ne => !self.zero,
            ConditionCode::be => self.carry | self.zero,
            ConditionCode::a => !(self.carry | self.zero),
            ConditionCode::s => self.sign,
            ConditionCode::ns => !self.sign,
            ConditionCode::p => self.parity(),
            ConditionCode::np => !self.parity(),
            ConditionCode::l => self.sign != self.overflow,
            ConditionCode::ge => self.sign == self.overflow,
            ConditionCode::le => self.zero | (self.sign != self.overflow),
            ConditionCode::g => !self.zero & (self.sign == self.overflow),
        }
    }
}
