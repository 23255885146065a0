//! No command can tell an expired key from a missing one.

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
