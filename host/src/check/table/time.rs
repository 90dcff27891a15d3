//! Fits a time to a table's column: its places of a second, and its zone.

use std::borrow::Cow;

use jiff::tz::{AmbiguousOffset, Offset};

use super::{Fitting, TargetColumn};
use crate::check::moment::Moment;
use crate::check::types::Misfit;
use crate::record::{Code, Destination, Kind};

impl TargetColumn {
    pub(super) fn fit_moment<'v>(
        &self,
        plain: Cow<'v, str>,
        places: usize,
        to: &Destination,
    ) -> Result<(Kind, Cow<'v, str>), Misfit<'_>> {
        let fraction =
            plain.split_once('.').map_or("", |(_, rest)| rest.split(['Z', '+', '-']).next().unwrap_or(rest));
        if fraction.trim_end_matches('0').len() > places {
            return Err(self.misfit(Code::Range, "has more places of a second than"));
        }
        let is_instant = matches!(self.fitting, Fitting::Timestamp(_));
        let has_offset = plain.get(8..).is_some_and(|time| {
            time.ends_with('Z') || time.rsplit(' ').next().is_some_and(|time| time.contains(['+', '-']))
        });
        if !has_offset
            && fraction.len() <= 6
            && !(is_instant && to.zone.as_ref().is_some_and(|(_, is_unknown)| *is_unknown))
        {
            return Ok((Kind::Text, plain));
        }
        let mut moment = Moment::read(&plain).map_err(|_| self.column.mistyped())?;
        moment.fraction.truncate(places);
        let offset = match (
            moment.offset_seconds().and_then(|seconds| Offset::from_seconds(seconds).ok()),
            &to.zone,
        ) {
            (Some(offset), _) => offset,
            (None, Some((zone, true))) if is_instant => {
                match zone.to_ambiguous_timestamp(moment.civil()).offset() {
                    AmbiguousOffset::Unambiguous { offset } => offset,
                    _ => {
                        return Err((
                            Code::Ambiguous,
                            "is skipped or repeated by the clocks of writer.time-zone; give it an offset"
                                .into(),
                        ));
                    }
                }
            }
            (None, _) => return Ok((Kind::Text, moment.plain().into())),
        };
        let instant = offset
            .to_timestamp(moment.civil())
            .map_err(|_| self.misfit(Code::Range, "is out of range for"))?;
        match (&self.fitting, &to.zone) {
            // Out of its range this function gives NULL, with no error.
            (Fitting::Timestamp(_), _) if !(1..=i64::from(i32::MAX)).contains(&instant.as_second()) => {
                Err(self.misfit(Code::Range, "is out of range for"))
            }
            (Fitting::Timestamp(_), _) => Ok((
                Kind::Expression,
                format!("FROM_UNIXTIME({}.{:0<6})", instant.as_second(), moment.fraction).into(),
            )),
            (Fitting::Datetime(_), Some((zone, _))) => {
                let local = zone.to_datetime(instant);
                Ok((
                    Kind::Text,
                    Moment {
                        date: Some(local.date()),
                        time: Some(local.time()),
                        offset: String::new(),
                        ..moment
                    }
                    .plain()
                    .into(),
                ))
            }
            (Fitting::Datetime(_), None) => Err((
                Code::Ambiguous,
                "has an offset, which the table's datetime would lose; set writer.time-zone".into(),
            )),
            _ => Err(self.misfit(Code::Type, "has an offset, which would be lost in")),
        }
    }
}

/// A `TIME` also holds spans, such as `-838:59:59`.
pub(super) fn is_duration(text: &str) -> bool {
    let (clock, fraction) =
        text.strip_prefix('-').unwrap_or(text).split_once('.').unwrap_or((text.trim_start_matches('-'), "0"));
    let parts: Vec<Option<u32>> = clock
        .split(':')
        .map(|part| part.parse().ok().filter(|_| part.len() >= 2 && !part.starts_with('+')))
        .collect();
    matches!(parts[..], [Some(..=838), Some(..=59), Some(..=59)])
        && fraction.bytes().all(|digit| digit.is_ascii_digit())
}
