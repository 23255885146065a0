//! `cjson`. Its settings last for one script.

mod decode;
mod encode;

use std::ops::RangeInclusive;

use super::stack::{Index, Raise, Stack, Type};
use super::vm::Returns;
use super::{Library, MAX_DEPTH, one};

/// The field of a metatable that makes even an empty table an array.
const ARRAY_MARK: &str = "__is_cjson_array";
const DEPTHS: RangeInclusive<usize> = 1..=MAX_DEPTH;
const ANY_COUNT: RangeInclusive<usize> = 0..=i32::MAX as usize;

pub const LIBRARY: Library = &[
    ("encode", |stack, run| {
        encode::encode(only_argument(stack)?, &run.progress.json)
    }),
    ("decode", |stack, run| {
        decode::decode(only_argument(stack)?, &run.progress.json)
    }),
    ("encode_max_depth", |stack, run| {
        one(count(
            stack,
            1,
            &mut run.progress.json.encode_depth,
            DEPTHS,
        )?)
    }),
    ("decode_max_depth", |stack, run| {
        one(count(
            stack,
            1,
            &mut run.progress.json.decode_depth,
            DEPTHS,
        )?)
    }),
    ("encode_number_precision", |stack, run| {
        one(count(stack, 1, &mut run.progress.json.precision, 1..=14)?)
    }),
    ("encode_invalid_numbers", |stack, run| {
        one(switch(
            stack,
            &mut run.progress.json.encodes_invalid_numbers,
        )?)
    }),
    ("decode_invalid_numbers", |stack, run| {
        one(switch(
            stack,
            &mut run.progress.json.decodes_invalid_numbers,
        )?)
    }),
    ("decode_array_with_array_mt", |stack, run| {
        one(switch(stack, &mut run.progress.json.marks_arrays)?)
    }),
    // Whether a buffer is kept shows in nothing but this answer.
    ("encode_keep_buffer", |stack, _| {
        one(switch(stack, &mut true)?)
    }),
    ("encode_sparse_array", |stack, run| {
        let settings = &mut run.progress.json;
        switch(stack, &mut settings.converts_sparse)?;
        count(stack, 2, &mut settings.sparse_ratio, ANY_COUNT)?;
        count(stack, 3, &mut settings.sparse_safe_len, ANY_COUNT)?;
        Ok(Returns::Values(3))
    }),
];

pub struct Settings {
    encode_depth: usize,
    decode_depth: usize,
    precision: usize,
    encodes_invalid_numbers: bool,
    decodes_invalid_numbers: bool,
    marks_arrays: bool,
    converts_sparse: bool,
    sparse_ratio: usize,
    sparse_safe_len: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            encode_depth: MAX_DEPTH,
            decode_depth: MAX_DEPTH,
            precision: 14,
            encodes_invalid_numbers: false,
            decodes_invalid_numbers: true,
            marks_arrays: false,
            converts_sparse: false,
            sparse_ratio: 2,
            sparse_safe_len: 10,
        }
    }
}

fn only_argument<'s, 'a>(stack: &'s mut Stack<'a>) -> Result<&'s mut Stack<'a>, Raise> {
    if stack.arguments() == 1 {
        Ok(stack)
    } else {
        Err(Raise::Argument(1, "expected 1 argument".into()))
    }
}

/// Changes a setting if the argument is given, and pushes its value.
fn count(
    stack: &Stack,
    at: Index,
    setting: &mut usize,
    range: RangeInclusive<usize>,
) -> Result<Index, Raise> {
    if let Some(number) = stack.optional_number(at)? {
        let valid = usize::try_from(number as i64)
            .ok()
            .filter(|count| range.contains(count));
        *setting = valid.ok_or_else(|| {
            Raise::Argument(
                1,
                format!(
                    "expected integer between {} and {}",
                    range.start(),
                    range.end()
                ),
            )
        })?;
    }
    Ok(stack.push_number(*setting as f64))
}

/// Likewise, for a setting that is on or off.
fn switch(stack: &Stack, setting: &mut bool) -> Result<Index, Raise> {
    match (stack.type_of(1), stack.text(1)) {
        (Type::Absent | Type::Nil, _) => {}
        (Type::Boolean, _) => *setting = stack.is_true(1),
        (_, Some(word @ (b"on" | b"off"))) => *setting = word == b"on",
        _ => return Err(Raise::Argument(1, "invalid option".into())),
    }
    Ok(stack.push_boolean(*setting))
}
