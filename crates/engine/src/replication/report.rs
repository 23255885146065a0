//! `ROLE` and `INFO replication`.

use holdover_commands::Error;

use super::{Link, Stage};
use crate::{Session, control::info::Report};

pub(super) fn role(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    let (state, reply) = (session.engine.replication.state.lock(), &mut session.reply);
    if let Some(following) = &state.following {
        reply.array(5);
        reply.bulk(b"slave");
        reply.bulk(following.host.as_bytes());
        reply.integer(following.port.into());
        reply.bulk(match following.link {
            Link::Down => b"connect",
            Link::Handshake => b"handshake",
            Link::Transfer => b"sync",
            Link::Up => b"connected",
            Link::Stopped(_) => b"none",
        });
        reply.integer(if following.link == Link::Up {
            state.history.end as i64
        } else {
            -1
        });
        return Ok(());
    }
    let online: Vec<_> = state
        .replicas
        .iter()
        .filter(|replica| replica.is_online())
        .collect();
    reply.array(3);
    reply.bulk(b"master");
    reply.integer(state.history.end as i64);
    reply.array(online.len());
    for replica in online {
        reply.array(3);
        reply.bulk(replica.host().as_bytes());
        reply.bulk(replica.introduction.port.to_string().as_bytes());
        reply.bulk(replica.acknowledged.to_string().as_bytes());
    }
    Ok(())
}

pub(crate) fn info(report: &mut Report) {
    let (engine, now) = (report.engine, report.engine.now());
    let backlog_size = engine.settings().repl_backlog_size;
    let mut state = engine.replication.state.lock();
    state.forget_departed();
    let history = &state.history;
    report.field(
        "role",
        if state.following.is_some() {
            "slave"
        } else {
            "master"
        },
    );
    if let Some(following) = &state.following {
        let is_up = following.link == Link::Up;
        report.field("master_host", &following.host);
        report.field("master_port", following.port);
        report.field("master_link_status", if is_up { "up" } else { "down" });
        let silence = following
            .heard_at
            .map_or(-1, |heard_at| (now - heard_at) / 1000);
        report.field(
            "master_last_io_seconds_ago",
            if is_up { silence } else { -1 },
        );
        report.field(
            "master_sync_in_progress",
            u8::from(following.link == Link::Transfer),
        );
        report.field("slave_repl_offset", history.end);
        if !is_up {
            report.field("master_link_down_since_seconds", silence);
        }
        if let Link::Stopped(reason) = &following.link {
            report.field("master_link_stopped", reason);
        } else if let Some(failure) = &following.failure {
            report.field("master_link_error", failure);
        }
        report.field("slave_read_only", 1);
    }
    report.field("connected_slaves", state.replicas.len());
    for (number, replica) in state.replicas.iter().enumerate() {
        let stage = match replica.stage {
            Stage::AwaitingSnapshot => "wait_bgsave",
            Stage::ReceivingSnapshot | Stage::Loading => "send_bulk",
            Stage::Online => "online",
        };
        let (host, port, offset) = (
            replica.host(),
            replica.introduction.port,
            replica.acknowledged,
        );
        let lag = (now - replica.heard_at) / 1000;
        report.field(
            format_args!("slave{number}"),
            format_args!("ip={host},port={port},state={stage},offset={offset},lag={lag}"),
        );
    }
    report.field("master_replid", &history.id);
    report.field(
        "master_replid2",
        format_args!("{:0<40}", history.former.as_ref().map_or("", |(id, _)| id)),
    );
    report.field("master_repl_offset", history.end);
    report.field(
        "second_repl_offset",
        history
            .former
            .as_ref()
            .map_or(-1, |(_, last)| *last as i64 + 1),
    );
    report.field("repl_backlog_active", u8::from(history.is_kept()));
    report.field("repl_backlog_size", backlog_size);
    report.field(
        "repl_backlog_first_byte_offset",
        if history.is_kept() {
            history.end - history.len() + 1
        } else {
            0
        },
    );
    report.field("repl_backlog_histlen", history.len());
    report.field("sync_full", state.full_syncs);
    report.field("sync_partial_ok", state.partial_syncs);
}
