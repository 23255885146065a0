//! Three nodes under mixed load while things die. docs/testing.md says how to make it a soak.

mod footprint;
mod ledger;

use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use holdover_testkit::{Client, Direction, Flavor, Redis};

use self::footprint::Footprint;
use self::ledger::Ledger;
use super::{Node, pause};

const WORKERS: usize = 9;
/// A round of faults takes about two seconds.
const ROUNDS_IN_A_REPORT: usize = 30;
const SETTINGS: &str = "--upstream-timeout 500 --maxmemory 32mb \
    --local tally:* --relaxed brief:1:* --relaxed page:* --mirror brief:2:*";

fn setting<T: FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().ok().expect(name))
}

fn work(worker: usize, port: u16, stop: &AtomicBool) -> Ledger {
    let connections = setting("SOAK_CONNECTIONS", 18usize).div_ceil(WORKERS);
    let rest = setting("SOAK_PAUSE_MS", 2);
    let mut ledger = Ledger::new(worker);
    let mut clients: Vec<Option<Client>> = (0..connections).map(|_| None).collect();
    for turn in (0..connections).cycle().take_while(|_| !stop.load(Relaxed)) {
        let client = clients[turn].take();
        clients[turn] = client
            .or_else(|| Client::try_connect(port).ok())
            .and_then(|mut client| ledger.step(&mut client).ok().map(|()| client));
        pause(rest);
    }
    ledger
}

fn harm(round: usize, redis: &mut Redis, node: &mut Node) {
    match round % 5 {
        0 => redis.kill(),
        1 => node.proxy.discard(Direction::ToClient),
        2 => redis.freeze(),
        3 => node.proxy.discard(Direction::ToServer),
        _ => node.proxy.cut(),
    }
    pause(1000);
    if round % 3 == 1 {
        node.crash();
    }
    match round % 5 {
        0 => redis.restart(),
        2 => redis.thaw(),
        _ => node.proxy.heal(),
    }
    pause(fastrand::u64(50..1000));
}

/// Returns the third node's footprint after each round. It is never killed, so growth shows there.
fn harm_for(seconds: u64, redis: &mut Redis, nodes: &mut [Node; 3]) -> Vec<Footprint> {
    let (began, mut samples) = (Instant::now(), Vec::new());
    pause(300);
    for round in (0..).take_while(|&round| round < 5 || began.elapsed().as_secs() < seconds) {
        harm(round, redis, &mut nodes[round % 2]);
        samples.push(Footprint::of(&nodes[2]));
        if samples.len().is_multiple_of(ROUNDS_IN_A_REPORT) {
            let peak = Footprint::peak(&samples[samples.len() - ROUNDS_IN_A_REPORT..]);
            println!("{} s: at most {peak}", began.elapsed().as_secs());
        }
    }
    samples
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_and_nothing_expired_is_served() {
    let durable = ["--appendonly", "yes", "--appendfsync", "no"];
    let mut redis = Redis::start(Flavor::Redis, &durable);
    let binary = setting("SOAK_BINARY", crate::BINARY.to_owned());
    let settings: Vec<_> = SETTINGS.split_whitespace().collect();
    let mut nodes = [(); 3].map(|()| Node::start_from(&binary, &redis, &settings));
    let stop = AtomicBool::new(false);
    let (samples, ledgers) = std::thread::scope(|scope| {
        let start = |worker: usize| {
            let (port, stop) = (nodes[worker % 3].holdover.port(), &stop);
            scope.spawn(move || work(worker, port, stop))
        };
        let workers: Vec<_> = (0..WORKERS).map(start).collect();
        let faults = scope.spawn(|| harm_for(setting("SOAK_SECONDS", 0), &mut redis, &mut nodes));
        let samples = faults.join();
        stop.store(true, Relaxed);
        let ledgers = workers.into_iter().map(|worker| worker.join());
        (samples.unwrap(), ledgers.collect::<Vec<_>>())
    });
    for node in &nodes {
        node.holdover.wait_for_recovery();
        assert!(!node.holdover.log().contains("panicked"));
    }

    let (mut writes, mut late_reads) = (0, 0);
    for ledger in ledgers.iter().flatten() {
        ledger.audit(&mut redis.client());
        writes += ledger.pushed.len() + ledger.increments_acknowledged as usize;
        late_reads += ledger.late_reads;
    }
    println!(
        "{} faults; {writes} acknowledged pushes and increments; {late_reads} reads after a deadline",
        samples.len()
    );
    if samples.len() >= 4 * ROUNDS_IN_A_REPORT {
        Footprint::assert_level(&samples);
    }
    assert!(ledgers.iter().all(Result::is_ok), "a worker failed");
}
