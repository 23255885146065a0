//! `HOLDOVER`, which the command line speaks. Each form answers with JSON in a bulk string.

use holdover_commands::Error;
use serde::Serialize;

use crate::Session;
use crate::catalog::{Action, Entry, entry};
use crate::control::{Form, form, run_form};

pub(crate) const COMMANDS: &[Entry] = &[entry(
    "holdover",
    -2,
    Action::Unlocked(|session, args| run_form("holdover", FORMS, session, args)),
)];

const FORMS: &[Form] = &[
    form(
        "readiness",
        2,
        ["", "How recent traffic would fare in an outage."],
        readiness,
    ),
    form(
        "status",
        2,
        ["", "This node's figures and its latest modes."],
        status,
    ),
];

fn answer(session: &mut Session, json: &impl Serialize) -> Result<(), Error> {
    session
        .reply
        .bulk(&serde_json::to_vec(json).map_err(|error| Error::new(format!("ERR {error}")))?);
    Ok(())
}

fn no_upstream() -> Error {
    Error::new("ERR this node has no upstream, and so no outages")
}

fn status(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    answer(session, &session.engine.status())
}

fn readiness(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    answer(
        session,
        &session.engine.readiness().ok_or_else(no_upstream)?,
    )
}
