//! The forms of `CLIENT` that set up and describe tracking.

use holdover_commands::{Error, args::Cursor};

use super::{client::choose, write_bulks};
use crate::{
    Session,
    audience::{TrackingOptions, Which},
};

/// Every write is compared with every prefix.
const MAX_PREFIXES: usize = 1024;

pub(super) fn tracking(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let mut options = TrackingOptions::default();
    let (mut is_broadcast, mut is_opt_in, mut is_opt_out) = (false, false, false);
    let mut words = Cursor::new(&args[3..]);
    while let Some(option) = words.next() {
        match &option.to_ascii_lowercase()[..] {
            b"redirect" if options.redirect.is_some() => {
                return Err(Error::new(
                    "ERR A client can only redirect to a single other client",
                ));
            }
            b"redirect" => {
                let target = session.engine.clients.find(words.integer()? as u64);
                options.redirect = Some(target.ok_or(Error::new(
                    "ERR The client ID you want redirect to does not exist",
                ))?);
            }
            b"prefix" => options.prefixes.push(words.value()?.into()),
            b"bcast" => is_broadcast = true,
            b"optin" => is_opt_in = true,
            b"optout" => is_opt_out = true,
            b"noloop" => options.no_loop = true,
            _ => return Err(Error::Syntax),
        }
    }
    if choose(args[2], &[("on", true), ("off", false)])? {
        if session.engine.settings().upstream.is_some() {
            check_with_upstream(is_broadcast, options.no_loop)?;
        }
        options.which = mode(
            session.tracking,
            !options.prefixes.is_empty(),
            [is_broadcast, is_opt_in, is_opt_out],
        )?;
        if is_broadcast {
            let present = session
                .engine
                .tracking
                .options(&session.client)
                .unwrap_or_default();
            options.prefixes = merge_prefixes(present.prefixes, options.prefixes)?;
        }
        session.tracking = Some(options.which);
        session.engine.tracking.enable(&session.client, options);
    } else {
        session.stop_tracking();
    }
    session.reply.ok();
    Ok(())
}

/// A sidecar hears only of the keys that were read through it, and not who changed them.
fn check_with_upstream(is_broadcast: bool, no_loop: bool) -> Result<(), Error> {
    Err(Error::new(if is_broadcast {
        "ERR BCAST is not available with an upstream; track the keys that are read instead"
    } else if no_loop {
        "ERR NOLOOP is not available with an upstream, which does not say who changed a key; leave it out"
    } else {
        return Ok(());
    }))
}

fn mode(
    present: Option<Which>,
    has_prefixes: bool,
    [is_broadcast, is_opt_in, is_opt_out]: [bool; 3],
) -> Result<Which, Error> {
    let switch = |what: &str| {
        Err(Error::new(format!(
            "ERR You can't switch {what} before disabling tracking for this client, and then re-enabling it with a different mode."
        )))
    };
    if has_prefixes && !is_broadcast {
        return Err(Error::new(
            "ERR PREFIX option requires BCAST mode to be enabled",
        ));
    }
    if present.is_some_and(|which| (which == Which::Broadcast) != is_broadcast) {
        return switch("BCAST mode on/off");
    }
    match (is_broadcast, is_opt_in, is_opt_out, present) {
        (true, false, false, _) => Ok(Which::Broadcast),
        (true, ..) => Err(Error::new(
            "ERR OPTIN and OPTOUT are not compatible with BCAST",
        )),
        (_, true, true, _) => Err(Error::new(
            "ERR You can't specify both OPTIN mode and OPTOUT mode",
        )),
        (_, true, _, Some(Which::OptOut)) | (_, _, true, Some(Which::OptIn)) => {
            switch("OPTIN/OPTOUT mode")
        }
        (_, true, ..) => Ok(Which::OptIn),
        (_, _, true, _) => Ok(Which::OptOut),
        _ => Ok(Which::Read),
    }
}

type Prefixes = Vec<Box<[u8]>>;

/// Adds `new` to `present`; none at all stands for the empty prefix.
fn merge_prefixes(mut present: Prefixes, mut new: Prefixes) -> Result<Prefixes, Error> {
    if present.len() + new.len() > MAX_PREFIXES {
        return Err(Error::new(format!(
            "ERR a client may track at most {MAX_PREFIXES} prefixes"
        )));
    }
    for (at, prefix) in new.iter().enumerate() {
        for (which, others) in [
            ("an existing", &present[..]),
            ("another provided", &new[at + 1..]),
        ] {
            if let Some(other) = others
                .iter()
                .find(|other| other.starts_with(prefix) || prefix.starts_with(other))
            {
                return Err(Error::new(format!(
                    "ERR Prefix '{}' overlaps with {which} prefix '{}'. Prefixes for a single client must not overlap.",
                    Error::quote(prefix),
                    Error::quote(other),
                )));
            }
        }
    }
    if new.is_empty() {
        new.push(Box::default());
    }
    present.append(&mut new);
    present.sort_unstable();
    present.dedup();
    Ok(present)
}

pub(super) fn caching(session: &mut Session, args: &[&[u8]]) -> Result<(), Error> {
    let which = session.tracking.ok_or(Error::new(
        "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
    ))?;
    let answers = [
        ("yes", ("YES", "OPTIN", Which::OptIn)),
        ("no", ("NO", "OPTOUT", Which::OptOut)),
    ];
    let (answer, mode, needed) = choose(args[2], &answers)?;
    if which != needed {
        return Err(Error::new(format!(
            "ERR CLIENT CACHING {answer} is only valid when tracking is enabled in {mode} mode."
        )));
    }
    session.is_caching_flipped = true;
    session.reply.ok();
    Ok(())
}

/// -1 without tracking, 0 without a redirection.
pub(super) fn redirect_id(options: Option<&TrackingOptions>) -> i64 {
    options.map_or(-1, |options| {
        options
            .redirect
            .as_ref()
            .map_or(0, |target| target.id as i64)
    })
}

pub(super) fn getredir(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    session.reply.integer(redirect_id(
        session.engine.tracking.options(&session.client).as_ref(),
    ));
    Ok(())
}

pub(super) fn trackinginfo(session: &mut Session, _: &[&[u8]]) -> Result<(), Error> {
    let present = session.engine.tracking.options(&session.client);
    let (redirect, is_on) = (redirect_id(present.as_ref()), present.is_some());
    let options = present.unwrap_or_default();
    let flags = [
        (if is_on { "on" } else { "off" }, true),
        ("bcast", options.which == Which::Broadcast),
        ("optin", options.which == Which::OptIn),
        (
            "caching-yes",
            options.which == Which::OptIn && session.is_caching_flipped,
        ),
        ("optout", options.which == Which::OptOut),
        (
            "caching-no",
            options.which == Which::OptOut && session.is_caching_flipped,
        ),
        ("noloop", options.no_loop),
        (
            "broken_redirect",
            options.redirect.is_some_and(|target| target.is_killed()),
        ),
    ];
    let flags = flags.iter().filter(|(_, is_set)| *is_set);
    let reply = &mut session.reply;
    reply.map(3);
    reply.bulk(b"flags");
    reply.set(flags.clone().count());
    flags.for_each(|(flag, _)| reply.bulk(flag.as_bytes()));
    reply.bulk(b"redirect");
    reply.integer(redirect);
    reply.bulk(b"prefixes");
    write_bulks(reply, &options.prefixes);
    Ok(())
}
