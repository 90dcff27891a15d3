//! Writes names and values into a statement so that they stay names and values.

/// A table or column name in backticks.
pub fn name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The parts of `table` or `database.table`, each of which may be in backticks.
pub fn split_table(table: &str) -> (Option<String>, String) {
    let bare = |part: &str| match part.strip_prefix('`').and_then(|part| part.strip_suffix('`')) {
        Some(quoted) => quoted.replace("``", "`"),
        None => part.to_owned(),
    };
    let mut dots = table.match_indices('.').map(|(at, _)| at);
    match dots.find(|&at| table[..at].matches('`').count().is_multiple_of(2)) {
        Some(at) => (Some(bare(&table[..at])), bare(&table[at + 1..])),
        None => (None, bare(table)),
    }
}

/// `table` or `database.table`, quoted.
pub fn table(table: &str) -> String {
    match split_table(table) {
        (Some(database), table) => format!("{}.{}", name(&database), name(&table)),
        (None, table) => name(&table),
    }
}

/// Appends UTF-8 `text` as a literal. Doubling the quote keeps it a literal in every `sql_mode`;
/// a [session](crate::session)'s strict mode makes sure that the doubled backslash means one.
pub fn push_text(sql: &mut Vec<u8>, text: &[u8]) {
    sql.push(b'\'');
    let mut from = 0;
    for at in memchr::memchr2_iter(b'\'', b'\\', text) {
        sql.extend_from_slice(&text[from..=at]);
        from = at;
    }
    sql.extend_from_slice(&text[from..]);
    sql.push(b'\'');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_cannot_close_their_quotes() {
        assert_eq!(table("shop.or`ders"), "`shop`.`or``ders`");
        assert_eq!(table("`a.b`"), "`a.b`");
        let mut sql = Vec::new();
        push_text(&mut sql, br"it's \'");
        assert_eq!(sql, br"'it''s \\'''");
    }
}
