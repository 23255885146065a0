//! Three nodes under mixed load while things die. `SOAK_SECONDS` and `SOAK_CONNECTIONS` make it a soak.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use holdover_testkit::{Client, Direction, Flavor, Redis, Value};

use super::{Node, pause};

const WORKERS: usize = 9;
const TTL: Duration = Duration::from_millis(300);
/// How many entries go into one list.
const LOG_LENGTH: i64 = 2000;

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect(name))
}

/// What one worker was told. It alone writes its keys.
#[derive(Default)]
struct Ledger {
    pushed: Vec<i64>,
    refused: Vec<i64>,
    last_set: i64,
    /// Each short-lived key's last acknowledged value, and when that must be gone.
    gone_by: [Option<(i64, Instant)>; 16],
}

impl Ledger {
    fn step(&mut self, client: &mut Client, worker: usize, count: i64) -> std::io::Result<()> {
        let mut run = |line: String| client.try_call(&line.split(' ').collect::<Vec<_>>());
        match run(format!("RPUSH log:{worker}:{} {count}", count / LOG_LENGTH))? {
            Value::Error(error) if error.contains("unknown") => {}
            Value::Error(_) => self.refused.push(count),
            _ => self.pushed.push(count),
        }
        if run(format!("SET last:{worker} {count}"))? == "OK" {
            self.last_set = count;
        }
        let last = run(format!("GET last:{worker}"))?;
        assert!(
            last.is_null() || last.text().parse::<i64>().unwrap() >= self.last_set,
            "{last:?} after {}",
            self.last_set
        );

        let (slot, asked_at) = (fastrand::usize(..self.gone_by.len()), Instant::now());
        let dead = self.gone_by[slot].filter(|(_, time)| *time < asked_at);
        let found = run(format!("GET brief:{worker}:{slot}"))?;
        assert!(
            dead.is_none_or(|(value, _)| found != &*value.to_string()),
            "an expired key was served"
        );
        if dead.is_some() || self.gone_by[slot].is_none() {
            self.gone_by[slot] = None;
            let is_set = run(format!(
                "SET brief:{worker}:{slot} {count} PX {}",
                TTL.as_millis()
            ))? == "OK";
            self.gone_by[slot] =
                is_set.then(|| (count, Instant::now() + TTL + Duration::from_millis(2)));
        }
        let key = fastrand::usize(..500);
        let filler = match fastrand::u8(..6) {
            0 => format!("HSET h:{worker}:{key} f{} {count}", count % 8),
            1 => format!("SADD s:{worker}:{key} {}", count % 8),
            2 => format!("ZADD z:{worker}:{key} {count} {}", count % 8),
            3 => format!("SET page:{worker}:{count} {} EX 5", "x".repeat(key * 4 + 1)),
            4 => format!("HGETALL h:{worker}:{key}"),
            _ => format!("EXPIRE h:{worker}:{key} 30"),
        };
        run(filler).map(drop)
    }
}

fn work(worker: usize, port: u16, connections: usize, stop: &AtomicBool) -> (Ledger, i64) {
    let (mut ledger, mut count) = (Ledger::default(), 0);
    let mut clients: Vec<Option<Client>> = (0..connections).map(|_| None).collect();
    while !stop.load(Relaxed) {
        count += 1;
        let client = &mut clients[count as usize % connections];
        *client = client.take().or_else(|| Client::try_connect(port).ok());
        if client
            .as_mut()
            .is_none_or(|client| ledger.step(client, worker, count).is_err())
        {
            *client = None;
        }
        pause(if client.is_some() { 2 } else { 5 });
    }
    (ledger, count)
}

fn harm(round: usize, redis: &mut Redis, node: &mut Node) {
    match round % 5 {
        0 => redis.kill(),
        1 => redis.freeze(),
        2 => node.proxy.discard(Direction::ToClient),
        3 => node.proxy.discard(Direction::ToServer),
        _ => node.proxy.cut(),
    }
    pause(1000);
    if round % 3 == 1 {
        node.crash();
    }
    match round % 5 {
        0 => redis.restart(),
        1 => redis.thaw(),
        _ => node.proxy.heal(),
    }
    pause(fastrand::u64(50..1000));
}

fn footprint(node: &Node) -> String {
    let process = format!("/proc/{}", node.holdover.id());
    let descriptors = std::fs::read_dir(format!("{process}/fd")).map_or(0, Iterator::count);
    let files = std::fs::read_dir(node.holdover.folder()).unwrap();
    let disk: u64 = files
        .filter_map(|file| Some(file.ok()?.metadata().ok()?.len()))
        .sum();
    format!(
        "{} kB resident, {} kB on disk, {descriptors} descriptors",
        node.number("used_memory_rss") >> 10,
        disk >> 10
    )
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_and_nothing_expired_is_served() {
    let mut redis = Redis::start(
        Flavor::Redis,
        &["--appendonly", "yes", "--appendfsync", "no"],
    );
    let mut nodes = [(); 3].map(|()| {
        Node::start(
            &redis,
            &["--upstream-timeout", "500", "--maxmemory", "32mb"],
        )
    });
    let (stop, began) = (AtomicBool::new(false), Instant::now());
    let (seconds, connections) = (
        setting("SOAK_SECONDS", 0) as u64,
        setting("SOAK_CONNECTIONS", 18).div_ceil(WORKERS),
    );
    let ledgers: Vec<_> = std::thread::scope(|scope| {
        let start = |worker: usize| {
            let (port, stop) = (nodes[worker % 3].holdover.port(), &stop);
            scope.spawn(move || work(worker, port, connections, stop))
        };
        let workers: Vec<_> = (0..WORKERS).map(start).collect();
        let faults = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            pause(300);
            // The third node is never killed, so that growth would show there.
            for round in (0..).take_while(|&round| round < 5 || began.elapsed().as_secs() < seconds)
            {
                harm(round, &mut redis, &mut nodes[round % 2]);
                if round % 60 == 0 {
                    println!("{} s: {}", began.elapsed().as_secs(), footprint(&nodes[2]));
                }
            }
        }));
        stop.store(true, Relaxed);
        faults.unwrap();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .collect()
    });
    nodes
        .iter()
        .for_each(|node| node.holdover.wait_for_recovery());

    let mut direct = redis.client();
    for (worker, (ledger, count)) in ledgers.iter().enumerate() {
        let lists = (0..=count / LOG_LENGTH)
            .map(|list| direct.run(&format!("LRANGE log:{worker}:{list} 0 -1")));
        let log: Vec<i64> = lists
            .flat_map(|list| {
                list.texts()
                    .into_iter()
                    .map(|text| text.parse().unwrap())
                    .collect::<Vec<_>>()
            })
            .collect();
        assert!(
            log.is_sorted_by(|a, b| a < b),
            "worker {worker}: a push was doubled or overtaken"
        );
        assert!(!ledger.pushed.is_empty());
        assert_eq!(
            ledger
                .pushed
                .iter()
                .find(|entry| log.binary_search(entry).is_err()),
            None,
            "worker {worker}: lost"
        );
        assert_eq!(
            ledger
                .refused
                .iter()
                .find(|entry| log.binary_search(entry).is_ok()),
            None,
            "worker {worker}: refused yet applied"
        );
        assert!(
            direct
                .run(&format!("GET last:{worker}"))
                .text()
                .parse::<i64>()
                .unwrap()
                >= ledger.last_set,
            "worker {worker}"
        );
    }
    println!(
        "{} pushes acknowledged",
        ledgers
            .iter()
            .map(|(ledger, _)| ledger.pushed.len())
            .sum::<usize>()
    );
}
