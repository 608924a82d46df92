//! Seeded random values, rich in the cases at which instructions go wrong.

pub struct Random(pub u64);

/// What eight bytes hold. A case uses mostly one, so that its values meet their like.
#[derive(Clone, Copy)]
pub enum Style {
    Noise,
    /// Integers of this many bytes.
    Integers(u32),
    Singles,
    Doubles,
    Text,
    /// Addresses that can be jumped to.
    Targets,
}

impl Random {
    /// SplitMix64.
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.next() % limit
    }

    pub fn one_in(&mut self, times: u64) -> bool {
        self.below(times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn style(&mut self) -> Style {
        let size = self.pick(&[1, 2, 4, 8]);
        self.pick(&[
            Style::Noise,
            Style::Integers(size),
            Style::Integers(size),
            Style::Singles,
            Style::Doubles,
            Style::Text,
        ])
    }

    /// `tame` floating-point values are ordinary numbers.
    pub fn value(&mut self, style: Style, tame: bool) -> u64 {
        match style {
            Style::Noise => self.next(),
            Style::Integers(size) => {
                (0..8 / size).map(|lane| self.integer(8 * size) << (8 * size * lane)).sum()
            }
            Style::Singles => u64::from(self.single(tame)) << 32 | u64::from(self.single(tame)),
            Style::Doubles => self.double(tame),
            Style::Text => {
                let noise = self.next();
                let length = self.pick(&[0, 16, 40, 48, 64, 64, 64, 64]);
                (0x6161_6161_6161_6161 + (noise & 0x8001_0001_0001_0001))
                    & !u64::MAX.unbounded_shl(length)
            }
            Style::Targets => self.below(1 << 46),
        }
    }

    pub fn integer(&mut self, bits: u32) -> u64 {
        let (top, noise) = (1_u64 << (bits - 1), self.next());
        let power = 1 << (noise % u64::from(bits));
        let edges = [
            0,
            0,
            1,
            u64::MAX,
            top,
            top - 1,
            top + 1,
            power,
            power - 1,
            noise % 70,
            !(noise % 70),
            noise,
            noise,
        ];
        self.pick(&edges) & u64::MAX >> (64 - bits)
    }

    fn number(&mut self) -> f64 {
        let quarters = (self.below(41) as f64 - 20.0) / 4.0;
        if self.one_in(2) { quarters } else { quarters * self.next() as f64 / 1e17 }
    }

    fn single(&mut self, tame: bool) -> u32 {
        let edges = [
            f32::INFINITY,
            f32::MAX,
            f32::MIN_POSITIVE,
            2147483648.0,
            9.223372e18,
            9e10,
            2e-11,
            0.0,
        ];
        let edge = self.pick(&edges).to_bits().into();
        self.wild(tame, edge, 32, 8)
            .map_or_else(|| (self.number() as f32).to_bits(), |bits| bits as u32)
    }

    fn double(&mut self, tame: bool) -> u64 {
        let limits = [f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, 9e99, 0.0];
        let of_narrower_types = [2147483647.5, 2147483648.5, 2_f64.powi(63), 1e-40, 1e-60];
        let edges = self.pick(&[limits, of_narrower_types]);
        let edge = self.pick(&edges).to_bits();
        self.wild(tame, edge, 64, 11).unwrap_or_else(|| self.number().to_bits())
    }

    /// Perhaps the edge or its neighbour, noise, a subnormal or a NaN, with either sign.
    fn wild(&mut self, tame: bool, edge: u64, bits: u32, exponent_bits: u32) -> Option<u64> {
        let noise = self.next() >> (64 - bits);
        let (subnormal, nan) =
            (noise >> (exponent_bits + 1), noise | u64::MAX << (bits - 1 - exponent_bits));
        let value = self.pick(&[edge, edge, edge, edge.saturating_sub(1), noise, subnormal, nan]);
        (!tame && !self.one_in(3)).then_some(value ^ noise << (bits - 1))
    }
}
