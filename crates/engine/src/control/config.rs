//! `CONFIG`, over the table of settings.

use holdover_commands::Error;
use holdover_keyspace::{DATABASES, Glob};

use super::{Form, form, run_form};
use crate::{
    Session,
    catalog::{Action, Entry, entry},
    settings::{ROWS, Row, SettingError},
};

pub(crate) const COMMANDS: &[Entry] = &[entry(
    "config",
    -2,
    Action::Unlocked(|session, args| run_form("config", FORMS, session, args)),
)];

#[rustfmt::skip]
const FORMS: &[Form] = &[
    form("get", -3, ["<pattern> ...", "The settings whose names match."], get),
    form("resetstat", 2, ["", "Set the counts in INFO to zero."], resetstat),
    form("rewrite", 2, ["", "Refused: holdover never writes its settings file."], |_, _| {
        Err(Error::new("ERR holdover does not rewrite its settings file"))
    }),
    form("set", -4, ["<name> <value> ...", "Change settings until the next start."], set),
];

fn get(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let settings = session.engine.settings();
    let rows = ROWS
        .iter()
        .flat_map(|row| row.names().map(|name| (name, row.show(&settings))));
    // Not a setting here, but tools ask for it.
    let mut unasked: Vec<_> = rows.chain([("databases", DATABASES.to_string())]).collect();
    let mut shown = Vec::new();
    for pattern in &args[2..] {
        let pattern = Glob::new(&pattern.to_ascii_lowercase())?;
        shown.extend(unasked.extract_if(.., |(name, _)| pattern.matches(name.as_bytes())));
    }
    session.reply.map(shown.len());
    for (name, value) in shown {
        session.reply.bulk(name.as_bytes());
        session.reply.bulk(value.as_bytes());
    }
    Ok(())
}

fn set(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let (pairs, []) = args[2..].as_chunks() else {
        return Err(Error::Syntax);
    };
    session.engine.reconfigure(|settings| {
        let mut seen = Vec::new();
        for [name, value] in pairs {
            let name = Error::quote(name);
            let failed = |reason: &str| {
                Error::new(format!(
                    "ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}"
                ))
            };
            let row = Row::find(&name).ok_or_else(|| {
                Error::new(format!(
                    "ERR Unknown option or number of arguments for CONFIG SET - '{name}'"
                ))
            })?;
            if seen.contains(&row.name) {
                return Err(failed("duplicate parameter"));
            }
            seen.push(row.name);
            let before = (!row.is_live).then(|| settings.clone());
            row.set(settings, &[value]).map_err(|error| match error {
                SettingError::BadValue { reason, .. } if row.is_live => failed(&reason),
                _ => failed(IMMUTABLE),
            })?;
            // Tools set what they rely on, and it does no harm when that is so already.
            if before.is_some_and(|before| {
                row.is_secret || row.name == "upstream" || before != *settings
            }) {
                return Err(failed(IMMUTABLE));
            }
        }
        Ok(())
    })?;
    session.refresh_settings();
    session.reply.ok();
    Ok(())
}

const IMMUTABLE: &str = "can't set immutable config";

fn resetstat(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.publish_activity();
    session.engine.reset_stats();
    session.reply.ok();
    Ok(())
}
