//! The margin in which arrows lead from jumps to their targets.

use skidless_analysis::annotate::Line;

const MOST_LANES: usize = 6;

/// A margin for each line, all of one width. Short jumps get the inner lanes, and a jump that finds
/// no lane gets only a sign of its direction.
pub(super) fn margins(lines: &[Line]) -> Vec<String> {
    let mut jumps: Vec<(usize, usize)> =
        lines.iter().enumerate().filter_map(|(from, line)| Some((from, line.jump?))).collect();
    jumps.sort_by_key(|&(from, to)| from.abs_diff(to));
    // Column 0 holds the arrowheads, and the lanes lie to its left.
    let (mut cells, mut width) = (vec![[' '; MOST_LANES + 1]; lines.len()], 0);
    let mut taken = vec![[false; MOST_LANES + 1]; lines.len()];
    for (from, to) in jumps {
        let (top, bottom) = (from.min(to), from.max(to));
        let is_free = |&lane: &usize| taken[top..=bottom].iter().all(|row| !row[lane]);
        if let Some(lane) = (1..=MOST_LANES).find(is_free) {
            taken[top..=bottom].iter_mut().for_each(|row| row[lane] = true);
            draw(&mut cells[top..=bottom], lane);
            width = width.max(lane + 1);
        } else if cells[from][0] != '>' {
            cells[from][0] = if to < from { '↑' } else { '↓' };
        }
        cells[to][0] = '>';
    }
    cells.iter().map(|row| row[..width].iter().rev().collect()).collect()
}

fn draw(rows: &mut [[char; MOST_LANES + 1]], lane: usize) {
    let last = rows.len() - 1;
    for (index, row) in rows.iter_mut().enumerate() {
        if index > 0 && index < last {
            row[lane] = if row[lane] == '─' { '┼' } else { '│' };
            continue;
        }
        row[lane] = if index == 0 { '┌' } else { '└' };
        for cell in &mut row[..lane] {
            *cell = match *cell {
                ' ' => '─',
                '│' => '┼',
                '┌' => '┬',
                '└' => '┴',
                other => other,
            };
        }
    }
}

/// The margin of a row that is put in above the line with this margin.
pub(super) fn above(margin: &str) -> String {
    margin.chars().map(|it| if "│┼└┴".contains(it) { '│' } else { ' ' }).collect()
}
