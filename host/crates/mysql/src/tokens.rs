//! Cuts a user's SQL into tokens, so that a word in a comment, a string or a longer name is no keyword.

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token {
    /// A keyword, a bare name or a number, in lower case.
    Word(String),
    /// A string or a quoted name, without its quotes and escapes.
    Quoted(String),
    /// A user variable's `@`. A system variable's `@@` is left out.
    At,
    Symbol(char),
}

impl Token {
    pub fn is(&self, keyword: &str) -> bool {
        matches!(self, Self::Word(word) if word == keyword)
    }

    pub fn is_any(&self, keywords: &[&str]) -> bool {
        keywords.iter().any(|keyword| self.is(keyword))
    }

    /// Whether it is `name`, bare or quoted, in any letter case.
    pub fn names(&self, name: &str) -> bool {
        matches!(self, Self::Word(text) | Self::Quoted(text) if text.to_lowercase() == name.to_lowercase())
    }
}

/// Each token of `sql`, with the offset that it starts at.
pub(crate) fn tokens(sql: &str) -> Vec<(usize, Token)> {
    let is_in_word = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$') || !c.is_ascii();
    let mut tokens = Vec::new();
    let mut rest = sql;
    while let Some(first) = rest.chars().next() {
        let start = sql.len() - rest.len();
        if let Some(after) = skip_blank(rest) {
            rest = after;
            continue;
        }
        let (token, len) = match first {
            '\'' | '"' | '`' => quoted(rest, first),
            '@' => (Token::At, 1),
            _ if is_in_word(first) => {
                let len = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
                (Token::Word(rest[..len].to_lowercase()), len)
            }
            _ => (Token::Symbol(first), first.len_utf8()),
        };
        tokens.push((start, token));
        rest = &rest[len..];
    }
    tokens
}

/// `statement` without the semicolons that end it, and the comments after those.
pub(crate) fn unterminated(statement: &str) -> &str {
    let mut end = statement.len();
    for (at, token) in tokens(statement).into_iter().rev() {
        if token != Token::Symbol(';') {
            break;
        }
        end = at;
    }
    // Under `NO_BACKSLASH_ESCAPES` the semicolon may seem to be inside a string.
    statement[..end].trim().trim_end_matches(';')
}

/// What follows the space or comment that `sql` starts with. The server runs the inside of `/*!40014 … */`.
fn skip_blank(sql: &str) -> Option<&str> {
    let after = |end| sql.split_once(end).map_or("", |(_, after)| after);
    if let Some(inside) = sql.strip_prefix("/*!").or(sql.strip_prefix("/*M!")) {
        Some(inside.trim_start_matches(|c: char| c.is_ascii_digit()))
    } else if sql.starts_with("/*") {
        Some(after("*/"))
    } else if ["#", "-- ", "--\t", "--\r", "--\n"].iter().any(|start| sql.starts_with(start)) {
        Some(after("\n"))
    } else {
        sql.strip_prefix("*/").or(sql.strip_prefix("@@")).or(sql.strip_prefix(char::is_whitespace))
    }
}

/// The token that `sql` starts with, and its length.
fn quoted(sql: &str, quote: char) -> (Token, usize) {
    let mut text = String::new();
    let mut rest = sql[1..].chars();
    while let Some(character) = rest.next() {
        let is_doubled_quote = character == quote && rest.as_str().starts_with(quote);
        if is_doubled_quote || character == '\\' && quote != '`' {
            if let Some(escaped) = rest.next() {
                text.push(escaped);
            }
        } else if character == quote {
            break;
        } else {
            text.push(character);
        }
    }
    (Token::Quoted(text), sql.len() - rest.as_str().len())
}
