//! What the parts of the page have in common. Data goes in only through `Text`.

use std::fmt::{self, Display, Write};

pub(super) const COLUMNS_CHARTED: usize = 12;
pub(super) const NEW: &str = " <span class=\"tag new\">new in the last run</span>";

/// Text that stays text.
pub(super) struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut visible = String::new();
        dirtygate_record::push_escaped(&self.0[..self.0.floor_char_boundary(2000)], &mut visible);
        for c in visible.chars() {
            if "<>&\"'".contains(c) {
                write!(f, "&#{};", c as u32)?;
            } else {
                f.write_char(c)?;
            }
        }
        Ok(())
    }
}
