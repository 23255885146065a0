//! Turns a template into words.

use super::Rng;

/// Draws the argument for a slot's name.
type Draw<'a> = &'a dyn Fn(&str, &mut Rng) -> String;

pub fn expand(template: &str, rng: &mut Rng, draw: Draw) -> Vec<String> {
    let mut words = Vec::new();
    for part in split_outside_brackets(template, ' ') {
        let Some(open) = part
            .find(['(', '['])
            .filter(|open| *open < 2 && part.ends_with([')', ']']))
        else {
            let slot = part
                .strip_prefix('{')
                .and_then(|rest| rest.strip_suffix('}'));
            words.push(slot.map_or_else(|| part.to_owned(), |slot| draw(slot, rng)));
            continue;
        };
        let repeats = match &part[..=open] {
            "(" => 1,
            "[" => rng.usize(0..=1),
            "+(" => rng.usize(1..=4),
            "*(" => rng.usize(1..=200),
            "#(" => rng.usize(1..=3),
            other => panic!("{other} in the template {template}"),
        };
        if part.starts_with('#') {
            words.push(repeats.to_string());
        }
        let choices = split_outside_brackets(&part[open + 1..part.len() - 1], '|');
        for _ in 0..repeats {
            words.extend(expand(choices[rng.usize(..choices.len())], rng, draw));
        }
    }
    words
}

fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|letter| {
        depth += i32::from(matches!(letter, '(' | '[')) - i32::from(matches!(letter, ')' | ']'));
        depth == 0 && letter == separator
    });
    parts.filter(|part| !part.is_empty()).collect()
}
