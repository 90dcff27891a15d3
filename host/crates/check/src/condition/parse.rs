//! Parses a condition, within limits that keep every later step's recursion shallow.

use sqlparser::ast::Expr;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

/// Of brackets, calls, and operators inside each other. A chain such as `a + b + c` is one level.
pub(super) const MAX_DEPTH: usize = 50;
const MAX_TOKENS: usize = 10_000;
/// A message quotes this much of the condition.
const SHOWN_CHARS: usize = 30;

/// What is wrong with a condition, and where.
pub(super) struct Mistake {
    at: Location,
    why: String,
}

impl Mistake {
    pub fn new(at: Location, why: impl Into<String>) -> Self {
        Self { at, why: why.into() }
    }

    pub fn too_deep(at: Location) -> Self {
        Self::new(at, format!("it is nested more than {MAX_DEPTH} deep"))
    }

    pub fn explain(&self, sql: &str) -> String {
        let Location { line, column } = self.at;
        let text = sql.split('\n').nth((line as usize).wrapping_sub(1)).unwrap_or_default();
        let mut rest = text.chars().skip((column as usize).saturating_sub(1));
        let shown: String = rest.by_ref().take(SHOWN_CHARS).collect();
        if shown.is_empty() {
            return format!("at its end: {}", self.why);
        }
        let in_line = if sql.trim_end().contains('\n') { format!("line {line}, ") } else { String::new() };
        let more = if rest.next().is_some() { "…" } else { "" };
        format!("at {in_line}character {column} (`{shown}{more}`): {}", self.why)
    }
}

pub(super) fn parse(sql: &str) -> Result<Expr, Mistake> {
    let dialect = PostgreSqlDialect {};
    let tokens = Tokenizer::new(&dialect, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Mistake::new(error.location, error.message))?;
    read_dotted_words_as_names(&mut tokens);
    check_tokens(&tokens)?;

    // A level may take two steps of the parser's: an operand, and the brackets around it.
    let mut parser =
        Parser::new(&dialect).with_recursion_limit(2 * MAX_DEPTH).with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr();
    let next = parser.peek_token();
    match parsed {
        Ok(expr) if next.token == Token::EOF => Ok(expr),
        Ok(_) => Err(Mistake::new(next.span.start, "an operator is expected here, such as and or =")),
        Err(ParserError::RecursionLimitExceeded) => Err(Mistake::too_deep(next.span.start)),
        Err(ParserError::ParserError(words) | ParserError::TokenizerError(words)) => Err(from_words(&words)),
    }
}

/// The parser has the place only at the end of its message, and none at the end of the text.
fn from_words(words: &str) -> Mistake {
    let placed = || {
        let (why, place) = words.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((why, Location::new(line.parse().ok()?, column.parse().ok()?)))
    };
    let (why, at) = placed().unwrap_or((words, Location::empty()));
    let why = if why.starts_with("No infix parser") { "a check has no such operator" } else { why };
    Mistake::new(
        at,
        why.replace("Expected:", "expected")
            .replace("found: EOF", "found nothing")
            .replace("found:", "found"),
    )
}

/// The parser would take the `user` of `user.age` for a function.
fn read_dotted_words_as_names(tokens: &mut [TokenWithSpan]) {
    for at in 1..tokens.len() {
        if let [TokenWithSpan { token: Token::Word(word), .. }, TokenWithSpan { token: Token::Period, .. }]
        | [TokenWithSpan { token: Token::Period, .. }, TokenWithSpan { token: Token::Word(word), .. }] =
            &mut tokens[at - 1..=at]
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

/// What to write in place of a token that comes from another kind of SQL, or from another keyboard.
fn foreign_habit(token: &Token) -> Option<&'static str> {
    let is_full_width =
        |character| matches!(character, '\u{3000}' | '，' | '（' | '）' | '＜' | '＝' | '＞' | '！');
    Some(match token {
        Token::Word(word) if word.quote_style.is_some() => return None,
        Token::Word(word) if word.keyword == Keyword::SELECT => {
            "a check sees one record alone; for keys from elsewhere there is references, and a column of this name needs double quotes"
        }
        Token::Word(word) if word.value.contains(['‘', '’', '“', '”']) => {
            "use straight quotes, not curly ones"
        }
        Token::Word(word) if word.value.contains(is_full_width) => {
            "it has a full-width sign or space; use the ASCII one, or put a name in double quotes"
        }
        Token::Char('`') => "put a name in double quotes, not in backticks",
        Token::Overlap => "a check has no operator &&; write and",
        Token::StringConcat => "a check has no operator ||; for either of two conditions, write or",
        _ => return None,
    })
}

fn check_tokens(tokens: &[TokenWithSpan]) -> Result<(), Mistake> {
    let mut depth = 0_usize;
    // Past its own limit, the parser would take `not` for a name.
    let mut nots_in_a_row = 0;
    let words = tokens.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
    for (index, TokenWithSpan { token, span }) in words.enumerate() {
        if let Some(why) = foreign_habit(token) {
            return Err(Mistake::new(span.start, why));
        }
        let is_not = matches!(token, Token::Word(word) if word.keyword == Keyword::NOT);
        nots_in_a_row = if is_not { nots_in_a_row + 1 } else { 0 };
        match token {
            Token::Word(word) if word.keyword == Keyword::CASE => depth += 1,
            Token::Word(word) if word.keyword == Keyword::END => depth = depth.saturating_sub(1),
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth + nots_in_a_row > MAX_DEPTH {
            return Err(Mistake::too_deep(span.start));
        }
        if index == MAX_TOKENS {
            let why =
                "it has more than 10,000 words and signs; for a long list of values there is references";
            return Err(Mistake::new(span.start, why));
        }
    }
    Ok(())
}
