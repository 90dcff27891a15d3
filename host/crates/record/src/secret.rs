//! Keeps passwords out of errors and logs. Our own messages never quote one; this covers the messages of
//! collectors and libraries.

use std::borrow::Cow;

use parking_lot::RwLock;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Hiding anything shorter would garble every message and hide nothing.
const SHORTEST: usize = 4;

pub fn register(secret: &str) {
    let mut secrets = SECRETS.write();
    if secret.len() >= SHORTEST && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.into());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Whether a client property or an undeclared key holds a secret, going by its name.
pub fn is_secret_key(key: &str) -> bool {
    ["password", "secret", "token", "jaas", "key.pem"].iter().any(|word| key.contains(word))
}

pub fn hide(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for secret in SECRETS.read().iter() {
        if text.contains(secret) {
            text = text.replace(secret, "***").into();
        }
    }
    text
}
