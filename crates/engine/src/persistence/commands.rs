//! `SAVE`, `BGSAVE`, `BGREWRITEAOF`, `LASTSAVE` and `INFO persistence`.

use std::sync::atomic::Ordering::Relaxed;

use holdover_commands::Error;
use holdover_commands::args::is;

use super::schedule::History;
use super::{DiskError, Job};
use crate::Session;
use crate::catalog::{Action, Entry, entry};
use crate::control::info::Report;

pub(crate) const COMMANDS: &[Entry] = &[
    entry("save", 1, Action::Unlocked(save)),
    entry("bgsave", -1, Action::Session(bgsave)),
    entry("bgrewriteaof", 1, Action::Session(bgrewriteaof)),
    entry(
        "lastsave",
        1,
        Action::Plain(|engine, reply, _| {
            reply.integer(engine.persistence.schedule.lock().saves.succeeded_at / 1000);
            Ok(())
        }),
    ),
];

const SAVE_IS_RUNNING: &str = "ERR Background save already in progress";

fn failure(error: DiskError) -> Error {
    Error::new(format!("ERR {error}"))
}

fn save(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    let persistence = &session.engine.persistence;
    persistence.own_folder().map_err(failure)?;
    if persistence.schedule.lock().is_active(Job::Save) {
        return Err(Error::new(SAVE_IS_RUNNING));
    }
    persistence
        .run(Job::Save, &session.engine.keyspace)
        .map_err(failure)?;
    session.reply.ok();
    Ok(())
}

/// Unlike Redis, a save waits for a running compaction with or without `SCHEDULE`.
fn bgsave(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    if args.len() > 2 || args.get(1).is_some_and(|option| !is(option, "schedule")) {
        return Err(Error::Syntax);
    }
    let replies = [
        SAVE_IS_RUNNING,
        "Background saving started",
        "Background saving scheduled",
    ];
    request(session, Job::Save, replies)
}

fn bgrewriteaof(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    if !session.engine.settings().appendonly {
        return Err(Error::new(
            "ERR there is no journal to compact, since 'appendonly' is off",
        ));
    }
    let replies = [
        "ERR Background append only file rewriting already in progress",
        "Background append only file rewriting started",
        "Background append only file rewriting scheduled",
    ];
    request(session, Job::Compact, replies)
}

fn request(
    session: &mut Session,
    job: Job,
    [running, started, scheduled]: [&'static str; 3],
) -> Result<(), Error> {
    let persistence = &session.engine.persistence;
    persistence.own_folder().map_err(failure)?;
    let mut schedule = persistence.schedule.lock();
    if schedule.is_active(job) {
        return Err(Error::new(running));
    }
    schedule.request(job);
    session.reply.simple(if schedule.is_active(job) {
        started
    } else {
        scheduled
    });
    Ok(())
}

pub(crate) fn info(report: &mut Report) {
    let persistence = &report.engine.persistence;
    let schedule = persistence.schedule.lock();
    let (saves, compactions, journal) = (
        &schedule.saves,
        &schedule.compactions,
        persistence.journal.get(),
    );
    let status = |is_ok: bool| if is_ok { "ok" } else { "err" };
    let seconds = |history: &History| history.last_millis.map_or(-1, |millis| millis / 1000);
    let is_compacting = schedule.is_active(Job::Compact);
    report.field("loading", 0);
    report.field("async_loading", 0);
    report.field(
        "rdb_changes_since_last_save",
        persistence.writes() - saves.writes,
    );
    report.field(
        "rdb_bgsave_in_progress",
        u8::from(saves.is_wanted || schedule.is_active(Job::Save)),
    );
    report.field("rdb_last_save_time", saves.succeeded_at / 1000);
    report.field("rdb_last_bgsave_status", status(saves.failures == 0));
    report.field("rdb_last_bgsave_time_sec", seconds(saves));
    report.field("rdb_saves", saves.successes);
    report.field("aof_enabled", u8::from(journal.is_some()));
    report.field("aof_rewrite_in_progress", u8::from(is_compacting));
    report.field(
        "aof_rewrite_scheduled",
        u8::from(compactions.is_wanted && !is_compacting),
    );
    report.field("aof_last_rewrite_time_sec", seconds(compactions));
    report.field(
        "aof_last_bgrewrite_status",
        status(compactions.failures == 0),
    );
    report.field("aof_rewrites", compactions.successes);
    report.field("aof_rewrites_consecutive_failures", compactions.failures);
    report.field(
        "aof_last_write_status",
        status(!persistence.is_failing.load(Relaxed)),
    );
    if let Some(journal) = journal {
        let synced = journal.synced();
        report.field(
            "aof_current_size",
            schedule.snapshot_bytes + journal.disk_bytes(),
        );
        report.field("aof_base_size", schedule.snapshot_bytes);
        report.field("aof_unsynced_bytes", journal.end() - synced);
    }
}
