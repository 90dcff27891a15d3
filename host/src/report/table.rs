//! Lines of aligned cells, for a terminal.

use dirtygate_record::push_escaped;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Align {
    Left,
    Right,
}

/// The text is not ours, so it is escaped. The columns past `aligns` are aligned left.
pub(crate) fn table(rows: &[Vec<String>], aligns: &[Align]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        // A row's last cell may run on.
        for (width, cell) in widths.iter_mut().zip(&row[..row.len() - 1]) {
            *width = cell.chars().count().max(*width);
        }
    }
    let mut text = String::new();
    for row in rows {
        let mut line = String::new();
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            let is_right = aligns.get(column) == Some(&Align::Right);
            line += &if is_right { format!("{cell:>width$}  ") } else { format!("{cell:width$}  ") };
        }
        push_escaped(line.trim_end(), &mut text);
        text.push('\n');
    }
    text
}
