//! Whatever random commands do in an outage, replay leaves the upstream with the same data.

use holdover_testkit::differential::{display, dump, families};
use holdover_testkit::generate::{Args, Family, Rng, Sequel};
use holdover_testkit::{Client, Flavor, Redis, eventually_eq};

use super::{Node, pause};

/// Runs random commands, some in transactions, and returns them.
fn stir(client: &mut Client, family: &Family, rng: &mut Rng, count: usize) -> Vec<Args> {
    let mut commands = Vec::new();
    while commands.len() < count {
        let (start, length) = (commands.len(), if rng.u8(..6) == 0 { 4 } else { 1 });
        for _ in 0..length {
            let form = family.form(rng);
            let args = family.command(form, rng);
            // Replay adds the difference, which is rounded where a bound cuts a huge float short.
            if args.contains(&b"BYFLOAT".to_vec()) && args.contains(&b"SATURATE".to_vec()) {
                continue;
            }
            let cleanup = args
                .get(1)
                .filter(|_| matches!(form.sequel, Sequel::DeleteKey | Sequel::Expiry(_)))
                .map(|key| vec![b"DEL".to_vec(), key.clone()]);
            commands.extend([args].into_iter().chain(cleanup));
        }
        if length > 1 {
            commands.insert(start, vec![b"MULTI".to_vec()]);
            commands.push(vec![b"EXEC".to_vec()]);
        }
    }
    client.pipeline(&commands);
    pause(5);
    commands
}

#[test]
fn the_upstream_ends_up_with_what_fallback_showed() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let first_seed = std::env::var("DIFFERENTIAL_SEED").map_or(0, |seed| seed.parse().unwrap());
    for (seed, family) in (first_seed..).zip(families()) {
        let (mut rng, mut direct) = (Rng::with_seed(seed), redis.client());
        direct.run("FLUSHALL");
        stir(&mut direct, family, &mut rng, 150);
        direct.run_all(&["SELECT 1", "SET in-use 1"]);
        let mut node = Node::start(&redis, &["--mirror", "*", "--local", "*"]);
        eventually_eq(|| node.holdover.info("holdover_mirror_ready"), "1");
        node.cut();
        let commands = stir(&mut node.client, family, &mut rng, 300);
        let shown = dump(&mut node.client);
        if seed % 2 == 0 {
            node.crash();
        }
        node.heal();

        let story = |key: &[u8]| {
            let related = commands
                .iter()
                .filter(|args| args.iter().any(|arg| arg == key) || args.len() == 1);
            format!(
                "{}, seed {seed}:\n{}",
                family.name,
                related.map(display).collect::<Vec<_>>().join("\n")
            )
        };
        let conflicts = node.run("HOLDOVER CONFLICTS 0");
        let lost = conflicts
            .text()
            .split(r#""key":""#)
            .find(|conflict| conflict.contains("this-node"));
        if let Some(rest) = lost {
            panic!(
                "{}\n{}",
                rest,
                story(rest.split('"').next().unwrap().as_bytes())
            );
        }
        let mut replayed = dump(&mut direct);
        replayed.retain(|(_, key), _| !key.starts_with(b"__holdover:"));
        for place in shown.keys().chain(replayed.keys()) {
            let [shown, replayed] =
                [&shown, &replayed].map(|data| data.get(place).map(|value| value.items()));
            // A copy's deadline is a round trip early.
            let agree = shown.zip(replayed).is_some_and(|(a, b)| {
                (&a[0], &a[2]) == (&b[0], &b[2]) && a[1].integer().abs_diff(b[1].integer()) < 1000
            });
            assert!(agree, "{shown:?}\n{replayed:?}\n{}", story(&place.1));
        }
    }
}
