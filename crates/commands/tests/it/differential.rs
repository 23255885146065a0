//! Random commands get Redis's replies, and their effects rebuild the same data.

use holdover_commands::Effects;
use holdover_keyspace::{Clock, Expiry};
use holdover_resp::Protocol;
use holdover_testkit::Value;
use holdover_testkit::differential::{Target, compare, display, dump, families, reference};
use holdover_testkit::generate::{Args, FAMILIES, Family};

use crate::local::Local;

const COMMANDS_PER_RUN: u64 = 2_500;

/// A keyspace, and a copy that is given only its effects.
#[derive(Default)]
struct Journaled {
    primary: Local,
    copy: Local,
}

impl Journaled {
    fn call(&mut self, args: &Args) -> Value {
        let reply = self.primary.call(args);
        for effect in Effects::decode(self.primary.0.effects.as_bytes()) {
            let effect = effect.unwrap();
            self.copy.0.db = effect.db;
            let applied = self.copy.0.run(&effect.args);
            assert_ne!(applied[0], b'-', "an effect of {} failed", display(args));
        }
        reply
    }
}

impl Target for Journaled {
    fn answer(&mut self, commands: &[Args]) -> Vec<Value> {
        // The copy stays years behind, so an effect with a relative time would show.
        self.primary.0.clock.set(Clock::system().now());
        commands.iter().map(|args| self.call(args)).collect()
    }
}

fn check(family: &Family, seed: u64, protocol: Protocol) {
    let redis = reference();
    let mut client = if protocol == Protocol::Resp3 {
        redis.client().resp3()
    } else {
        redis.client()
    };
    let mut ours = Journaled::default();
    (ours.primary.0.protocol, ours.copy.0.protocol) = (protocol, protocol);
    ours.copy.0.keyspace.set_expiry(Expiry::Suspend);
    let mut ours = Checked(ours);
    compare(family, seed, COMMANDS_PER_RUN, &mut client, &mut ours);
}

/// Compares the copy with its primary whenever the runner starts to read all the data.
struct Checked(Journaled);

impl Target for Checked {
    fn answer(&mut self, commands: &[Args]) -> Vec<Value> {
        if commands
            .first()
            .is_some_and(|args| *args == [&b"SELECT"[..], b"1"])
        {
            let wanted = dump(&mut self.0);
            let Journaled { primary, copy } = &mut self.0;
            let past = copy.0.clock.now();
            copy.0.clock.set(primary.0.clock.now());
            copy.0.keyspace.set_expiry(Expiry::Hide);
            assert_eq!(dump(copy), wanted, "the effects give other data");
            copy.0.keyspace.set_expiry(Expiry::Suspend);
            copy.0.clock.set(past);
        }
        self.0.answer(commands)
    }
}

fn check_families(seed: u64, protocol: Protocol) {
    families()
        .iter()
        .for_each(|family| check(family, seed, protocol));
}

#[test]
fn replies_and_effects_match_redis_in_resp2() {
    check_families(2_000, Protocol::Resp2);
}

#[test]
fn replies_and_effects_match_redis_in_resp3() {
    check_families(3_000, Protocol::Resp3);
}

#[test]
fn every_command_has_a_generator() {
    let forms = || FAMILIES.iter().flat_map(|family| family.forms);
    let names = holdover_commands::all().map(|command| command.name);
    let lacking: Vec<_> = names
        .filter(|name| !forms().any(|form| form.name().eq_ignore_ascii_case(name)))
        .collect();
    assert!(lacking.is_empty(), "no generator for {lacking:?}");
}
