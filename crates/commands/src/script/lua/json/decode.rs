//! JSON as Lua values.

use std::borrow::Cow;

use super::super::one;
use super::super::stack::{Index, Raise, Stack};
use super::super::vm::Returns;
use super::{ARRAY_MARK, Settings};

pub fn decode(stack: &mut Stack, settings: &Settings) -> Result<Returns, Raise> {
    let input = stack.text_argument(1)?;
    if input.get(..2).is_some_and(|start| start.contains(&0)) {
        return Err("JSON parser does not support UTF-16 or UTF-32".into());
    }
    let mut parser = Parser {
        settings,
        input,
        at: 0,
        token_start: 0,
    };
    let first = parser.token();
    let value = parser.value(stack, first, 0)?;
    match parser.token() {
        Token::End => one(value),
        other => Err(parser.unexpected("the end", &other)),
    }
}

enum Token<'a> {
    /// One of `{}[]:,`.
    Mark(u8),
    Text(Cow<'a, [u8]>),
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Invalid(&'static str),
}

impl Token<'_> {
    /// Its name in cjson's errors.
    fn name(&self) -> &'static str {
        match self {
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::Text(_) => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Invalid(problem) => problem,
        }
    }
}

struct Parser<'a> {
    settings: &'a Settings,
    input: &'a [u8],
    at: usize,
    /// Where the last token starts, or where it went wrong.
    token_start: usize,
}

impl<'a> Parser<'a> {
    fn unexpected(&self, wanted: &str, found: &Token) -> Raise {
        Raise::Message(format!(
            "Expected {wanted} but found {} at character {}",
            found.name(),
            self.token_start + 1
        ))
    }

    fn value(&mut self, stack: &mut Stack, token: Token, depth: usize) -> Result<Index, Raise> {
        stack.make_room()?;
        Ok(match token {
            Token::Text(text) => stack.push_text(text),
            Token::Number(number) => stack.push_number(number),
            Token::Boolean(truth) => stack.push_boolean(truth),
            Token::Null => stack.push_null(),
            Token::Mark(b'[' | b'{') if depth >= self.settings.decode_depth => {
                return Err(Raise::Message(format!(
                    "Found too many nested data structures ({}) at character {}",
                    depth + 1,
                    self.at
                )));
            }
            Token::Mark(open @ (b'[' | b'{')) => self.table(stack, open == b'{', depth + 1)?,
            other => return Err(self.unexpected("value", &other)),
        })
    }

    fn table(&mut self, stack: &mut Stack, is_object: bool, depth: usize) -> Result<Index, Raise> {
        let table = stack.push_table(0);
        if !is_object && self.settings.marks_arrays {
            stack.push_boolean(true);
            stack.wrap(ARRAY_MARK);
            stack.set_metatable(table);
        }
        let (close, wanted) = if is_object {
            (b'}', "comma or object end")
        } else {
            (b']', "comma or array end")
        };
        for number in 1.. {
            match self.token() {
                Token::Mark(mark) if mark == close && number == 1 => break,
                first if is_object => self.member(stack, table, first, depth)?,
                first => {
                    self.value(stack, first, depth)?;
                    stack.set_item(table, number);
                }
            }
            match self.token() {
                Token::Mark(b',') => {}
                Token::Mark(mark) if mark == close => break,
                other => return Err(self.unexpected(wanted, &other)),
            }
        }
        Ok(table)
    }

    fn member(
        &mut self,
        stack: &mut Stack,
        table: Index,
        name: Token,
        depth: usize,
    ) -> Result<(), Raise> {
        let Token::Text(name) = name else {
            return Err(self.unexpected("object key string", &name));
        };
        stack.push_text(name);
        let first = match self.token() {
            Token::Mark(b':') => self.token(),
            other => return Err(self.unexpected("colon", &other)),
        };
        self.value(stack, first, depth)?;
        stack.set_pair(table)
    }

    fn token(&mut self) -> Token<'a> {
        self.at += self.input[self.at..]
            .iter()
            .take_while(|byte| b" \t\r\n".contains(byte))
            .count();
        self.token_start = self.at;
        let (token, len) = match &self.input[self.at..] {
            [] | [0, ..] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b'"', ..] => return self.string().map_or_else(Token::Invalid, Token::Text),
            rest if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            rest if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            rest if rest.starts_with(b"null") => (Token::Null, 4),
            rest => self.number(rest),
        };
        self.at += len;
        token
    }

    /// What C's `strtod` would read, which is more than JSON allows.
    fn number(&self, rest: &[u8]) -> (Token<'a>, usize) {
        let len = rest
            .iter()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte))
            .count();
        let text = str::from_utf8(&rest[..len]).unwrap_or_default();
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let is_plain = matches!(
            unsigned,
            [b'0'] | [b'0', b'.' | b'e' | b'E', ..] | [b'1'..=b'9', ..]
        );
        let number = text
            .parse()
            .ok()
            .or_else(|| crate::args::float(&rest[..len]).ok());
        match number
            .filter(|_| is_plain || (self.settings.decodes_invalid_numbers && rest[0] != b'.'))
        {
            Some(number) => (Token::Number(number), len),
            None if matches!(rest[0], b'-' | b'0'..=b'9') => (Token::Invalid("invalid number"), 0),
            None => (Token::Invalid("invalid token"), 0),
        }
    }

    fn string(&mut self) -> Result<Cow<'a, [u8]>, &'static str> {
        let mut text = Vec::new();
        self.at += 1;
        loop {
            let rest = &self.input[self.at..];
            let (plain, rest) = rest.split_at(
                rest.iter()
                    .take_while(|byte| !matches!(byte, b'"' | b'\\' | 0))
                    .count(),
            );
            let end = self.at + plain.len();
            let (letter, len) = match rest {
                [b'"', ..] => {
                    self.at = end + 1;
                    return Ok(if text.is_empty() {
                        plain.into()
                    } else {
                        [&text, plain].concat().into()
                    });
                }
                [b'\\', b'u', ..] => unicode_escape(rest).ok_or("invalid unicode escape code"),
                [b'\\', ..] => simple_escape(rest).ok_or("invalid escape code"),
                _ => Err("unexpected end of string"),
            }
            .inspect_err(|_| self.token_start = end)?;
            text.extend(plain);
            text.extend(letter.encode_utf8(&mut [0; 4]).bytes());
            self.at = end + len;
        }
    }
}

/// The letter that the escape at the start of `text` means, and the escape's length.
fn simple_escape(text: &[u8]) -> Option<(char, usize)> {
    let at = b"\"\\/bfnrt"
        .iter()
        .position(|letter| Some(letter) == text.get(1))?;
    Some((b"\"\\/\x08\x0c\n\r\t"[at].into(), 2))
}

/// Likewise for `\uXXXX`, or a pair of them.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let units = text.chunks_exact(6).take(2).map_while(|escape| {
        let mut digits = escape
            .strip_prefix(b"\\u")?
            .iter()
            .map(|digit| char::from(*digit).to_digit(16));
        digits.try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))
    });
    let letter = char::decode_utf16(units).next()?.ok()?;
    Some((letter, 6 * letter.len_utf16()))
}
