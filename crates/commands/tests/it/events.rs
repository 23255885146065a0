//! Random commands give the keyspace events that Redis gives, in its order.

use std::sync::Arc;

use holdover_commands::testing::Harness;
use holdover_commands::{Call, Event, Host, Scripts};
use holdover_keyspace::Clock;
use holdover_testkit::differential::{display, families, reference};
use holdover_testkit::generate::{Family, Rng};

const COMMANDS_PER_FAMILY: usize = 1_500;

#[derive(Default)]
struct Listener {
    events: Vec<String>,
    scripts: Arc<Scripts>,
}

impl Host for Listener {
    fn changed(&mut self, db: usize, key: &[u8], event: Event) {
        self.events.push(format!(
            "__keyevent@{db}__:{} {}",
            event.name,
            String::from_utf8_lossy(key)
        ));
    }

    fn flushed(&mut self, _: Option<usize>) {}

    fn swapped(&mut self, _: usize, _: usize) {}

    fn call(&mut self, call: Call) {
        call.run(self);
    }

    fn scripts(&self) -> &Arc<Scripts> {
        &self.scripts
    }
}

fn check(family: &Family) {
    let redis = reference();
    let (mut client, mut subscriber) = (redis.client(), redis.client());
    assert_eq!(client.run("CONFIG SET notify-keyspace-events EAn"), "OK");
    subscriber.run("PSUBSCRIBE *");
    let mut ours = Harness::<Listener>::default();
    ours.keyspace.report_created(true);
    let mut rng = Rng::with_seed(7);
    for _ in 0..COMMANDS_PER_FAMILY {
        let form = family.form(&mut rng);
        if !form.is_repeatable() {
            continue;
        }
        let args = family.command(form, &mut rng);
        client.pipeline(&[args.clone(), ["PUBLISH", "end", ""].map(Vec::from).into()]);
        let messages = std::iter::repeat_with(|| subscriber.receive());
        let wanted: Vec<_> = messages
            .take_while(|message| message.items()[2] != "end")
            .map(|message| {
                format!(
                    "{} {}",
                    message.items()[2].text(),
                    message.items()[3].text()
                )
            })
            .collect();
        ours.clock.set(Clock::system().now());
        ours.run(&args);
        assert_eq!(
            std::mem::take(&mut ours.host.events),
            wanted,
            "{:.300}",
            display(&args)
        );
    }
}

#[test]
fn events_match_redis() {
    families().iter().for_each(check);
}
