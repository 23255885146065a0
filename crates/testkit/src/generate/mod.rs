//! Seeded random commands, for comparing servers.
//!
//! A [`Form`] is a template of words:
//!
//! | Template | Gives |
//! |---|---|
//! | `NX` | that word |
//! | `{key}` | a key, most often one of this family's; `{key:sets}` asks for another family's |
//! | `{text}` | an argument from one of the family's slots, or from a common one |
//! | `(a b \| c)` | one of the choices |
//! | `[a b \| c]` | one of the choices, or nothing |
//! | `+(a b)` | one to four of them; `*(a b)` up to two hundred |
//! | `#(a b)` | a count from one to three, and that many |

mod bitmaps;
mod form;
mod hashes;
mod keys;
mod lists;
mod scripts;
mod sets;
mod slots;
mod sorted_sets;
mod streams;
mod strings;
mod template;

pub use fastrand::Rng;
pub use form::Sequel;
pub use form::{Form, shape, sorted, sorted_page, sorted_pairs};
pub use slots::pick;

/// A command's name and arguments.
pub type Args = Vec<Vec<u8>>;

/// A name for use in templates, and what draws an argument for it.
pub type Slot = (&'static str, fn(&mut Rng) -> String);

/// Commands that work on the same kind of key.
pub struct Family {
    /// Also the prefix of its keys.
    pub name: &'static str,
    /// A command that makes a key of its type, less the key: `&["HSET", "f", "v"]`. A family
    /// for keys of any type leaves this empty.
    pub fill: &'static [&'static str],
    /// Its own slots, which hide common ones of the same name.
    pub slots: &'static [Slot],
    /// Its commands.
    pub forms: &'static [Form],
}

/// Every family.
pub const FAMILIES: &[Family] = &[
    keys::FAMILY,
    scripts::FAMILY,
    strings::FAMILY,
    bitmaps::FAMILY,
    sorted_sets::FAMILY,
    streams::FAMILY,
    hashes::FAMILY,
    lists::FAMILY,
    sets::FAMILY,
];

/// Few enough that commands keep meeting the same keys.
const KEYS_PER_FAMILY: usize = 4;

impl Family {
    /// The family of this name.
    pub fn named(name: &str) -> &'static Self {
        let found = FAMILIES.iter().find(|family| family.name == name);
        found.unwrap_or_else(|| panic!("no family {name}"))
    }

    /// The families that have a type of key of their own.
    pub fn typed() -> impl Iterator<Item = &'static Self> {
        FAMILIES.iter().filter(|family| !family.fill.is_empty())
    }

    /// The command that makes `key` a key of this family's type.
    pub fn filling(&self, key: &[u8]) -> Args {
        let mut args: Args = self
            .fill
            .iter()
            .map(|word| word.as_bytes().to_vec())
            .collect();
        args.insert(1, key.to_vec());
        args
    }

    /// One of its forms, by their weights.
    pub fn form(&self, rng: &mut Rng) -> &'static Form {
        loop {
            let form = &self.forms[rng.usize(..self.forms.len())];
            if rng.u8(..Form::MAX_WEIGHT) < form.weight {
                return form;
            }
        }
    }

    /// A command as one of its forms describes it.
    pub fn command(&self, form: &Form, rng: &mut Rng) -> Args {
        let words = template::expand(form.template, rng, &|slot, rng| self.draw(slot, rng));
        words.into_iter().map(String::into_bytes).collect()
    }

    fn draw(&self, slot: &str, rng: &mut Rng) -> String {
        if slot == "key" {
            return self.key(rng);
        }
        if let Some(name) = slot.strip_prefix("key:") {
            return Self::named(name).key(rng);
        }
        let found = self
            .slots
            .iter()
            .chain(slots::COMMON)
            .find(|(name, _)| *name == slot);
        found.unwrap_or_else(|| panic!("no slot {slot}")).1(rng)
    }

    fn key(&self, rng: &mut Rng) -> String {
        let mut owner = self.name;
        if self.fill.is_empty() || rng.u8(..12) == 0 {
            let typed: Vec<_> = Self::typed().collect();
            owner = typed[rng.usize(..typed.len())].name;
        }
        format!("{owner}:{}", rng.usize(..KEYS_PER_FAMILY))
    }
}

/// Makes one mistake in a command: an argument too few, too many, extreme or of the wrong kind.
pub fn spoil(args: &mut Args, rng: &mut Rng) {
    let junk = slots::junk(rng).into_bytes();
    if args.len() == 1 {
        return args.push(junk);
    }
    let at = rng.usize(1..args.len());
    match rng.u8(..8) {
        0 => args.truncate(at),
        1 => drop(args.remove(at)),
        2 => args.push(junk),
        3 => args.iter_mut().for_each(|arg| arg.make_ascii_lowercase()),
        _ => args[at] = junk,
    }
}
