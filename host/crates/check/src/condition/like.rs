//! The patterns of `like`: `%` is any text, and `_` any one character.

use super::Failure;

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    AnyCharacter,
}

/// What stands between two `%`.
#[derive(Clone, Debug, Default)]
struct Segment(Vec<Piece>);

impl Segment {
    fn push(&mut self, character: char) {
        match self.0.last_mut() {
            Some(Piece::Text(text)) => text.push(character),
            _ => self.0.push(Piece::Text(character.into())),
        }
    }

    fn strip_from_start<'t>(&self, text: &'t str) -> Option<&'t str> {
        self.0.iter().try_fold(text, |text, piece| match piece {
            Piece::Text(piece) => text.strip_prefix(piece.as_str()),
            Piece::AnyCharacter => text.strip_prefix(|_| true),
        })
    }

    fn strip_from_end<'t>(&self, text: &'t str) -> Option<&'t str> {
        self.0.iter().try_rfold(text, |text, piece| match piece {
            Piece::Text(piece) => text.strip_suffix(piece.as_str()),
            Piece::AnyCharacter => text.strip_suffix(|_| true),
        })
    }

    /// What follows its first match in `text`.
    fn find_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        match &self.0[..] {
            [] => Some(text),
            [Piece::Text(piece)] => text.split_once(piece.as_str()).map(|(_, after)| after),
            _ => text.char_indices().find_map(|(at, _)| self.strip_from_start(&text[at..])),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    first: Segment,
    /// One after each `%`.
    others: Vec<Segment>,
}

impl Pattern {
    pub fn new(pattern: &str, escape: Option<char>) -> Result<Self, Failure> {
        let mut first = Segment::default();
        let mut others = Vec::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            let segment = others.last_mut().unwrap_or(&mut first);
            match character {
                _ if Some(character) == escape => {
                    segment.push(characters.next().ok_or(Failure::EndsInEscape)?)
                }
                '%' => others.push(Segment::default()),
                '_' => segment.0.push(Piece::AnyCharacter),
                _ => segment.push(character),
            }
        }
        Ok(Self { first, others })
    }

    /// A segment has a fixed number of characters, so its first match leaves the most for those after it.
    pub fn matches(&self, text: &str) -> bool {
        let rest = self.first.strip_from_start(text);
        let Some((last, middle)) = self.others.split_last() else { return rest == Some("") };
        let rest = rest.and_then(|rest| last.strip_from_end(rest));
        rest.and_then(|rest| middle.iter().try_fold(rest, |rest, segment| segment.find_in(rest))).is_some()
    }
}
