//! Spells keys and values for a job file.

fn quoted(text: &str) -> String {
    // A JSON string is a TOML string too, and always one line.
    serde_json::Value::from(text).to_string()
}

pub(super) fn value(text: &str) -> String {
    let text = text.replace("${", "$${");
    // Backslashes and quotes are easier to read in a literal string.
    let is_literal = text.contains(['\\', '"'])
        && !text.contains(|sign: char| sign == '\'' || sign.escape_debug().len() > 2 || sign.is_control());
    if is_literal { format!("'{text}'") } else { quoted(&text) }
}

pub(super) fn list(texts: &[String]) -> String {
    let items: Vec<String> = texts.iter().map(|text| value(text)).collect();
    format!("[{}]", items.join(", "))
}

pub(crate) fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { name.into() } else { quoted(name) }
}
