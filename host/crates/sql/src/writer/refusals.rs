//! Finds the rows that a server refuses, by halving a statement that has failed.

use std::ops::Range;

/// What came of sending some rows in one statement.
#[derive(PartialEq)]
pub enum Sent {
    /// Each of them is now written or refused.
    Settled,
    /// There are several, and none is written since the server refuses at least one.
    Undone,
}

/// Gives `send` each half of rows that were `undone`, and so on with whatever it undoes, in order.
pub fn find_refusals<E>(
    undone: Range<usize>,
    send: &mut impl FnMut(Range<usize>) -> Result<Sent, E>,
) -> Result<(), E> {
    let middle = undone.start + undone.len() / 2;
    for half in [undone.start..middle, middle..undone.end] {
        if send(half.clone())? == Sent::Undone {
            find_refusals(half, send)?;
        }
    }
    Ok(())
}
