//! `bit`: LuaBitOp's operations on 32-bit integers.

use super::stack::{Index, Raise, Stack};
use super::vm::Returns;
use super::{Library, one};

pub const LIBRARY: Library = &[
    ("tobit", |stack, _| give(stack, word(stack, 1)?)),
    ("bnot", |stack, _| give(stack, !word(stack, 1)?)),
    ("bswap", |stack, _| {
        give(stack, word(stack, 1)?.swap_bytes())
    }),
    ("band", |stack, _| fold(stack, |a, b| a & b)),
    ("bor", |stack, _| fold(stack, |a, b| a | b)),
    ("bxor", |stack, _| fold(stack, |a, b| a ^ b)),
    ("lshift", |stack, _| shift(stack, u32::wrapping_shl)),
    ("rshift", |stack, _| shift(stack, u32::wrapping_shr)),
    ("arshift", |stack, _| {
        shift(stack, |word, by| {
            word.cast_signed().wrapping_shr(by).cast_unsigned()
        })
    }),
    ("rol", |stack, _| shift(stack, u32::rotate_left)),
    ("ror", |stack, _| shift(stack, u32::rotate_right)),
    ("tohex", |stack, _| tohex(stack)),
];

/// The argument, rounded, modulo 2^32.
fn word(stack: &Stack, at: Index) -> Result<u32, Raise> {
    // Adding 2^52 + 2^51 leaves the integer in the low bits of the significand.
    Ok((stack.number_argument(at)? + 6_755_399_441_055_744.0).to_bits() as u32)
}

fn give(stack: &Stack, word: u32) -> Result<Returns, Raise> {
    one(stack.push_number(word.cast_signed().into()))
}

fn fold(stack: &Stack, combine: fn(u32, u32) -> u32) -> Result<Returns, Raise> {
    let result = (2..=stack.arguments()).try_fold(word(stack, 1)?, |sum, at| {
        word(stack, at).map(|next| combine(sum, next))
    });
    give(stack, result?)
}

fn shift(stack: &Stack, shift: fn(u32, u32) -> u32) -> Result<Returns, Raise> {
    give(stack, shift(word(stack, 1)?, word(stack, 2)?))
}

/// A negative count of digits asks for upper case.
fn tohex(stack: &Stack) -> Result<Returns, Raise> {
    let value = word(stack, 1)?;
    let digits = if stack.arguments() < 2 {
        8
    } else {
        word(stack, 2)?.cast_signed()
    };
    let text = if digits < 0 {
        format!("{value:08X}")
    } else {
        format!("{value:08x}")
    };
    one(stack.push_text(&text[8 - digits.unsigned_abs().min(8) as usize..]))
}
