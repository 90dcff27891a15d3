//! Keeps passwords out of errors and logs. Our own messages never quote one; this covers the messages of
//! collectors and libraries.

use std::borrow::Cow;

use parking_lot::RwLock;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// A shorter secret is part of many words, so it is hidden only where it stands alone.
const SHORTEST_IN_A_WORD: usize = 4;

pub fn register(secret: &str) {
    // One that is read from a file ends with a line break, and is mostly quoted without.
    let secret = secret.trim();
    let mut secrets = SECRETS.write();
    if !secret.is_empty() && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.into());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Whether a client property, a header or an undeclared key holds a secret, going by its name.
pub fn is_secret_key(key: &str) -> bool {
    const WORDS: [&str; 10] = [
        "password",
        "secret",
        "token",
        "jaas",
        "key.pem",
        "authorization",
        "cookie",
        "api-key",
        "api_key",
        "apikey",
    ];
    WORDS.iter().any(|word| key.contains(word))
}

pub fn hide(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for secret in SECRETS.read().iter() {
        if text.contains(secret) {
            text = without(&text, secret).into();
        }
    }
    text
}

fn without(text: &str, secret: &str) -> String {
    let mut hidden = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(secret) {
        let end = start + secret.len();
        let is_word = |c: char| c.is_ascii_alphanumeric();
        let is_in_word = text[..start].ends_with(is_word) || text[end..].starts_with(is_word);
        if secret.len() >= SHORTEST_IN_A_WORD || !is_in_word {
            hidden += &text[copied..start];
            hidden += "***";
            copied = end;
        }
    }
    hidden + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::without;

    #[test]
    fn a_short_secret_is_hidden_where_it_stands_alone() {
        assert_eq!(without("or: password=or, for 'or'", "or"), "***: password=***, for '***'");
        assert_eq!(without("ahunter2", "hunter"), "a***2");
    }
}
