//! Reads an RDB file, one key at a time.

use std::io::Read;

use holdover_keyspace::{DATABASES, Millis};

use crate::decode::{self, Decoded};
use crate::error::{Error, Fault, Result};
use crate::format::{Dialect, HEADER_BYTES, layout, module_name, opcode, version};
use crate::input::Input;

/// How many auxiliary fields are kept. Real files have about ten, and then one for each script or slot.
const MAX_AUX_FIELDS: usize = 64;

/// One key of a file.
pub struct Entry<'a> {
    /// Its database.
    pub db: usize,
    /// Its name.
    pub key: &'a [u8],
    /// Its deadline, which may have passed.
    pub deadline: Option<Millis>,
    /// Its value. Old versions of Redis could save an empty collection.
    pub value: Decoded<'a>,
    /// How many keys the file claims that the database has, or zero.
    pub db_keys: u64,
}

/// Reads a file of Redis 5 to 8.8 or Valkey 7 to 9.1, in memory proportional to its largest value.
pub struct Reader<'a> {
    input: Input<'a>,
    version: u16,
    dialect: Dialect,
    db: u64,
    key: Vec<u8>,
    aux: Vec<(Vec<u8>, Vec<u8>)>,
    announced_keys: [u64; DATABASES],
    modules: Vec<String>,
}

impl<'a> Reader<'a> {
    /// Reads the header. The source needs no buffer of its own.
    pub fn new(source: &'a mut dyn Read) -> Result<Self, Error> {
        let mut input = Input::streaming(source);
        let (version, dialect) =
            read_header(&mut input).map_err(|fault| input.error(fault, None))?;
        let (key, aux, modules) = Default::default();
        Ok(Self {
            input,
            version,
            dialect,
            db: 0,
            key,
            aux,
            announced_keys: [0; DATABASES],
            modules,
        })
    }

    /// Shows `visit` every key, and verifies the checksum at the end.
    pub fn for_each(&mut self, mut visit: impl FnMut(Entry)) -> Result<(), Error> {
        while let Some((kind, deadline)) = self
            .next_key()
            .map_err(|fault| self.input.error(fault, None))?
        {
            let value = match kind {
                _ if self.db >= DATABASES as u64 => Err(Fault::Unsupported(format!(
                    "a key of database {}, as it has {DATABASES}",
                    self.db
                ))),
                layout::STRING => self.input.string().map(Decoded::Text),
                _ => decode::collection(&mut self.input, kind, self.dialect).map(Decoded::Value),
            };
            match value {
                Ok(value) => {
                    let db = self.db as usize;
                    visit(Entry {
                        db,
                        key: &self.key,
                        deadline,
                        value,
                        db_keys: self.announced_keys[db],
                    });
                }
                Err(fault) => return Err(self.input.error(fault, Some(&self.key))),
            }
        }
        Ok(())
    }

    /// An auxiliary field, such as `repl-id`, among those read so far.
    pub fn aux(&self, name: &str) -> Option<&[u8]> {
        self.aux
            .iter()
            .find(|field| field.0 == name.as_bytes())
            .map(|field| &field.1[..])
    }

    /// The modules whose own state, such as the definitions of search indexes, was passed over.
    /// Redis 8 saves some even if the modules were never used.
    pub fn skipped_modules(&self) -> &[String] {
        &self.modules
    }

    /// What was taken from the source beyond the end of the file.
    pub fn unread(&self) -> &[u8] {
        self.input.unread()
    }

    /// Reads up to the next value, and gives its layout and deadline.
    #[inline]
    fn next_key(&mut self) -> Result<Option<(u8, Option<Millis>)>> {
        let mut deadline = None;
        loop {
            match self.input.byte()? {
                opcode::DEADLINE_MILLIS => deadline = Some(self.input.millis()?),
                opcode::DEADLINE_SECONDS => {
                    deadline = Some(Millis::from(i32::from_le_bytes(self.input.array()?)) * 1000)
                }
                opcode::END => return self.verify().map(|()| None),
                code @ opcode::KEY_META_OR_SLOT_IMPORT.. => self.obey(code)?,
                kind => {
                    return self
                        .input
                        .string_into(&mut self.key)
                        .map(|()| Some((kind, deadline)));
                }
            }
        }
    }

    fn obey(&mut self, code: u8) -> Result<()> {
        let input = &mut self.input;
        let unsupported = |what: &str| Err(Fault::Unsupported(what.to_owned()));
        match code {
            opcode::SELECT => self.db = input.length()?,
            opcode::DATABASE_SIZES => {
                let (keys, _expiring) = (input.length()?, input.length()?);
                if let Some(announced) = self.announced_keys.get_mut(self.db as usize) {
                    *announced = keys;
                }
            }
            opcode::AUX => {
                self.aux
                    .push((input.string()?.to_vec(), input.string()?.to_vec()));
                self.aux.truncate(MAX_AUX_FIELDS);
            }
            opcode::FREQUENCY => input.byte().map(drop)?,
            opcode::IDLE => input.skip_lengths(1)?,
            opcode::SLOT_SIZES => input.skip_lengths(3)?,
            opcode::MODULE_STATE => {
                self.modules.push(module_name(input.length()?));
                self.modules.truncate(MAX_AUX_FIELDS);
                skip_module_state(input)?;
            }
            opcode::KEY_META_OR_SLOT_IMPORT => {
                return unsupported(match self.dialect {
                    Dialect::Redis => "a module's data about a key",
                    Dialect::Valkey => "a slot migration that was in progress",
                });
            }
            opcode::FUNCTION => {
                return unsupported("functions; save the file again after FUNCTION FLUSH");
            }
            _ => return Err(Fault::Corrupt("an opcode is unknown")),
        }
        Ok(())
    }

    fn verify(&mut self) -> Result<()> {
        if self.version < version::FIRST_WITH_CHECKSUM {
            return Ok(());
        }
        let (computed, stored) = (
            self.input.checksum(),
            u64::from_le_bytes(self.input.array()?),
        );
        // `rdbchecksum no` stores zero.
        if stored == computed || stored == 0 {
            Ok(())
        } else {
            Err(Fault::Checksum)
        }
    }
}

fn read_header(input: &mut Input) -> Result<(u16, Dialect)> {
    let header = input.take(HEADER_BYTES)?;
    let digits = header
        .strip_prefix(b"REDIS")
        .or(header.strip_prefix(b"VALKEY"));
    let version = digits
        .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok())
        .ok_or(Fault::NotRdb)?;
    Ok((
        version,
        Dialect::of(version).ok_or(Fault::Version(version))?,
    ))
}

/// A module's data describes itself: each item starts with its kind, and zero ends them.
fn skip_module_state(input: &mut Input) -> Result<()> {
    loop {
        match input.length()? {
            0 => return Ok(()),
            1 | 2 => input.skip_lengths(1)?,
            3 => input.take(size_of::<f32>()).map(drop)?,
            4 => input.take(size_of::<f64>()).map(drop)?,
            5 => input.string().map(drop)?,
            _ => return Err(Fault::Corrupt("a module's data is malformed")),
        }
    }
}
