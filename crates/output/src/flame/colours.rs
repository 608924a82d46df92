//! What a frame's colour says.

use skidless_analysis::flame::{Frame, FrameKind};

pub(super) type Rgb = [u8; 3];

const UNCHANGED: Rgb = [236, 236, 238];
const GROWN: Rgb = [244, 96, 84];
const SHRUNK: Rgb = [92, 150, 244];

fn mix(from: Rgb, to: Rgb, share: f64) -> Rgb {
    let part = |at: usize| f64::from(from[at]) * (1.0 - share) + f64::from(to[at]) * share;
    std::array::from_fn(|at| part(at).round() as u8)
}

/// The kind gives the hue. The name varies it, so that a function looks the same in every graph.
pub(super) fn of_frame(frame: &Frame) -> Rgb {
    let (from, to) = match frame.kind {
        FrameKind::User => ([247, 146, 92], [250, 208, 104]),
        FrameKind::Kernel => ([128, 180, 232], [160, 210, 236]),
        FrameKind::Inlined => ([160, 210, 150], [196, 224, 150]),
        FrameKind::Unnamed => ([206, 196, 184], [222, 214, 202]),
        FrameKind::Gap => ([240, 170, 180], [240, 170, 180]),
        FrameKind::Group => ([200, 204, 214], [216, 220, 228]),
    };
    let hash = frame.name.bytes().fold(0u8, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte));
    mix(from, to, f64::from(hash.wrapping_mul(157)) / 255.0)
}

/// Fully red at twice the earlier figure or more, and fully blue at half or less.
pub(super) fn of_change(before: u64, after: u64) -> Rgb {
    let strength = (2.0 * before.abs_diff(after) as f64 / before.max(after).max(1) as f64).min(1.0);
    mix(UNCHANGED, if after > before { GROWN } else { SHRUNK }, strength)
}
