//! No command can tell an expired key from a missing one.

use holdover_commands::Effects;
use holdover_testkit::differential::{display, dump};
use holdover_testkit::generate::{Args, FAMILIES, Family, Rng};

use crate::local::Local;

/// Puts a key of `owner`'s type, due in a millisecond, wherever `args` could look for one.
fn plant(local: &mut Local, owner: &Family, args: &Args) {
    let named = args.iter().filter(|arg| arg.contains(&b':'));
    for key in named.map(Vec::as_slice).chain([&b"strings:1"[..]]) {
        for db in [1, 0] {
            local.0.db = db;
            local.call(&owner.filling(key));
            assert_eq!(local.0.run(&[b"PEXPIRE", key, b"1"]), b":1\r\n");
        }
    }
}

/// The effects of the last command, less deletes, which expiry causes too.
fn own_effects(local: &Local) -> Vec<String> {
    local
        .0
        .effect_lines()
        .into_iter()
        .filter(|line| !line.starts_with("DEL "))
        .collect()
}

#[test]
fn every_command_treats_an_expired_key_as_a_missing_one() {
    let mut rng = Rng::with_seed(1);
    let (mut expired, mut missing) = (Local::default(), Local::default());
    for family in FAMILIES {
        for (form, owner) in family
            .forms
            .iter()
            .flat_map(|form| Family::typed().map(move |owner| (form, owner)))
        {
            let args = family.command(form, &mut rng);
            plant(&mut expired, owner, &args);
            let [with_expired, with_missing] = [&mut expired, &mut missing].map(|local| {
                local.0.clock.advance(2);
                let seen = (
                    local.call(&args),
                    own_effects(local),
                    local.0.intent_lines(),
                    dump(local),
                );
                local.0.run(&["FLUSHALL"]);
                seen
            });
            assert_eq!(
                with_expired,
                with_missing,
                "{} on expired {}",
                display(&args),
                owner.name
            );
        }
    }
}

/// Otherwise the journal, or a replica, would remove what the command has just written.
#[test]
fn an_expiry_is_recorded_before_the_write_that_replaces_its_key() {
    let (mut rng, mut local) = (Rng::with_seed(2), Local::default());
    let forms = FAMILIES
        .iter()
        .flat_map(|family| family.forms.iter().map(move |form| (family, form)));
    for (family, form) in forms {
        for _ in 0..20 {
            let args = family.command(form, &mut rng);
            // Only one of its keys has expired, so that the others give it something to write.
            for key in args.iter().filter(|arg| arg.contains(&b':')) {
                for other in args.iter().filter(|arg| arg.contains(&b':')) {
                    let owner =
                        Family::typed().find(|owner| other.starts_with(owner.name.as_bytes()));
                    match owner {
                        Some(owner) => drop(local.call(&owner.filling(other))),
                        None => drop(local.0.run(&[&b"SET"[..], other, b"1"])),
                    }
                }
                local.0.run(&[&b"PEXPIRE"[..], key, b"1"]);
                local.0.clock.advance(2);
                local.call(&args);
                let last = Effects::decode(local.0.effects.as_bytes()).flatten().last();
                if last.is_some_and(|last| last.db == 0 && *last.args == [b"DEL", &key[..]]) {
                    let exists = local.0.run(&[&b"EXISTS"[..], key]);
                    assert_eq!(exists, b":0\r\n", "{}", display(&args));
                }
                local.0.run(&["FLUSHALL"]);
            }
        }
    }
}
