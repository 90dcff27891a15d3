//! Makes users' text safe to print.

/// Whether a character could start a line, drive a terminal, or reorder the text around it.
fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// JSON or TOML that means the same, and is safe to print. Such characters can only be in its strings.
pub fn escape_for_terminal(document: &str) -> String {
    let mut escaped = String::with_capacity(document.len());
    for character in document.chars() {
        if character != '\n' && is_unprintable(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Appends `text` so that it can neither start a line nor drive a terminal.
pub fn push_escaped(text: &str, line: &mut String) {
    for character in text.chars() {
        if is_unprintable(character) {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
}
