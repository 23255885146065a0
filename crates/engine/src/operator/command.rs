//! `HOLDOVER`, which the command line speaks. Each form answers with JSON in a bulk string.

use std::time::Duration;

use holdover_commands::{Error, args};
use serde::Serialize;

use super::ConflictPage;
use crate::Session;
use crate::catalog::{Action, Entry, entry};
use crate::control::{Form, form, run_form};

pub(crate) const COMMANDS: &[Entry] = &[entry(
    "holdover",
    -2,
    Action::Unlocked(|session, args| run_form("holdover", FORMS, session, args)),
)];

/// A slip of the finger must not cut a node off for days.
const MAX_DRILL_SECONDS: usize = 3600;
const CONFLICTS_PER_PAGE: usize = 500;

const FORMS: &[Form] = &[
    form(
        "conflicts",
        3,
        [
            "<cursor>",
            "A page of the conflicts that replay met; the first cursor is 0.",
        ],
        conflicts,
    ),
    form(
        "drill",
        3,
        [
            "<seconds>",
            "Act for so long as if the upstream were down; 0 ends that.",
        ],
        drill,
    ),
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

fn drill(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let seconds = args::at_least(args[2], 0).filter(|seconds| *seconds <= MAX_DRILL_SECONDS);
    let seconds = seconds.ok_or_else(|| {
        Error::new(format!(
            "ERR a drill lasts from 0 to {MAX_DRILL_SECONDS} seconds"
        ))
    })?;
    if !session.engine.drill(Duration::from_secs(seconds as u64)) {
        return Err(no_upstream());
    }
    answer(session, &serde_json::json!({ "seconds": seconds }))
}

fn conflicts(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let (cursor, now) = (args::scan_cursor(args[2])?, session.engine.now());
    let page = session.engine.sidecar().ok_or_else(no_upstream)?.conflicts(
        cursor,
        CONFLICTS_PER_PAGE,
        now,
    );
    let (conflicts, cursor) = page.map_err(|error| Error::new(format!("ERR {error}")))?;
    answer(
        session,
        &ConflictPage {
            now,
            conflicts,
            cursor,
        },
    )
}
