//! Redis's quoting rules, shared by inline requests and redis.conf.

use crate::ProtocolError;

/// Splits a line at blanks. Double quotes allow `\n`, `\xff` and their kin; single quotes allow
/// only `\'`.
pub fn split_words(line: impl AsRef<[u8]>) -> Result<Vec<Vec<u8>>, ProtocolError> {
    let mut rest = line.as_ref().trim_ascii_start();
    let mut words = Vec::new();
    while !rest.is_empty() {
        let mut word = Vec::new();
        rest = read_word(rest, &mut word)?.trim_ascii_start();
        words.push(word);
    }
    Ok(words)
}

fn read_word<'a>(mut rest: &'a [u8], word: &mut Vec<u8>) -> Result<&'a [u8], ProtocolError> {
    loop {
        match rest {
            [] | [b' ' | b'\t' | b'\r' | b'\n', ..] => return Ok(rest),
            [quote @ (b'"' | b'\''), quoted @ ..] => return read_quoted(quoted, *quote, word),
            [byte, tail @ ..] => {
                word.push(*byte);
                rest = tail;
            }
        }
    }
}

fn read_quoted<'a>(
    mut rest: &'a [u8],
    quote: u8,
    word: &mut Vec<u8>,
) -> Result<&'a [u8], ProtocolError> {
    loop {
        let (byte, tail) = match (quote, rest) {
            (b'"', [b'\\', b'x', high, low, tail @ ..])
                if let Some(byte) = hex_pair(*high, *low) =>
            {
                (byte, tail)
            }
            (b'"', [b'\\', escaped, tail @ ..]) => (unescape(*escaped), tail),
            (b'\'', [b'\\', b'\'', tail @ ..]) => (b'\'', tail),
            (_, [byte, tail @ ..]) if *byte != quote => (*byte, tail),
            (_, [_, tail @ ..]) if tail.first().is_none_or(u8::is_ascii_whitespace) => {
                return Ok(tail);
            }
            _ => return Err(ProtocolError::UnbalancedQuotes),
        };
        word.push(byte);
        rest = tail;
    }
}

fn hex_pair(high: u8, low: u8) -> Option<u8> {
    let digit = |byte| char::from(byte).to_digit(16);
    Some((digit(high)? * 16 + digit(low)?) as u8)
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}
