//! One worker's requests, and what their replies promise.

use std::io;
use std::time::{Duration, Instant};

use holdover_testkit::{Client, Value};

/// How many entries go into one list.
const LOG_LENGTH: i64 = 2000;

/// How to give `KEY` the one value `VALUE` for `TTL` milliseconds, and how to read it.
const SHORT_LIVED: [(&str, &str); 6] = [
    ("SET KEY VALUE PX TTL", "GET KEY"),
    ("DEL KEY; HSET KEY f VALUE; PEXPIRE KEY TTL", "HGET KEY f"),
    (
        "DEL KEY; HSET KEY f VALUE stays 1; HPEXPIRE KEY TTL FIELDS 1 f",
        "HGET KEY f",
    ),
    ("DEL KEY; RPUSH KEY VALUE; PEXPIRE KEY TTL", "LINDEX KEY 0"),
    (
        "DEL KEY; SADD KEY VALUE; PEXPIRE KEY TTL",
        "SRANDMEMBER KEY",
    ),
    (
        "DEL KEY; ZADD KEY 1 VALUE; PEXPIRE KEY TTL",
        "ZRANDMEMBER KEY",
    ),
];

/// What one worker was told. It alone writes its keys.
#[derive(Default)]
pub struct Ledger {
    worker: usize,
    count: i64,
    pub pushed: Vec<i64>,
    refused: Vec<i64>,
    last_set: i64,
    increments_sent: i64,
    pub increments_acknowledged: i64,
    /// Each short-lived key's last acknowledged value, and when that must be gone.
    gone_by: [Option<(i64, Instant)>; 3 * SHORT_LIVED.len()],
    /// How often a key was read after its deadline.
    pub late_reads: usize,
}

fn run(client: &mut Client, line: &str) -> io::Result<Value> {
    client.try_call(&line.split(' ').collect::<Vec<_>>())
}

/// Runs one command, or several as a transaction, and says whether all were acknowledged.
fn run_whole(client: &mut Client, lines: &str) -> io::Result<bool> {
    if !lines.contains(';') {
        return Ok(run(client, lines)?.as_error().is_none());
    }
    for line in ["MULTI"].into_iter().chain(lines.split("; ")) {
        run(client, line)?;
    }
    Ok(matches!(run(client, "EXEC")?, Value::Array(replies)
        if replies.iter().all(|reply| reply.as_error().is_none())))
}

fn is_refusal(reply: &Value) -> bool {
    reply
        .as_error()
        .is_some_and(|error| !error.contains("unknown"))
}

impl Ledger {
    pub fn new(worker: usize) -> Self {
        Self {
            worker,
            ..Self::default()
        }
    }

    pub fn step(&mut self, client: &mut Client) -> io::Result<()> {
        self.count += 1;
        self.push(client)?;
        match self.count % 2 {
            0 => self.set_and_get(client)?,
            _ => self.increment(client)?,
        }
        self.read_short_lived(client)?;
        self.fill(client)
    }

    fn push(&mut self, client: &mut Client) -> io::Result<()> {
        let (worker, count) = (self.worker, self.count);
        let list = count / LOG_LENGTH;
        let reply = run(client, &format!("RPUSH log:{worker}:{list} {count}"))?;
        if is_refusal(&reply) {
            self.refused.push(count);
        } else if reply.as_error().is_none() {
            self.pushed.push(count);
        }
        Ok(())
    }

    fn set_and_get(&mut self, client: &mut Client) -> io::Result<()> {
        let (worker, count) = (self.worker, self.count);
        if run(client, &format!("SET last:{worker} {count}"))? == "OK" {
            self.last_set = count;
        }
        let last = run(client, &format!("GET last:{worker}"))?;
        assert!(
            last.is_null() || last.text().parse::<i64>().unwrap() >= self.last_set,
            "worker {worker}: {last:?} after {}",
            self.last_set
        );
        Ok(())
    }

    fn increment(&mut self, client: &mut Client) -> io::Result<()> {
        self.increments_sent += 1;
        let reply = run(client, &format!("INCR tally:{}", self.worker))?;
        self.increments_sent -= i64::from(is_refusal(&reply));
        self.increments_acknowledged += i64::from(reply.as_error().is_none());
        Ok(())
    }

    fn read_short_lived(&mut self, client: &mut Client) -> io::Result<()> {
        let slot = fastrand::usize(..self.gone_by.len());
        let (write, read) = SHORT_LIVED[slot % SHORT_LIVED.len()];
        let key = format!("brief:{}:{}:{slot}", slot / SHORT_LIVED.len(), self.worker);
        let asked_at = Instant::now();
        let found = run(client, &read.replace("KEY", &key))?;
        match self.gone_by[slot] {
            Some((_, time)) if time >= asked_at => return Ok(()),
            Some((value, time)) => {
                self.late_reads += 1;
                let late = asked_at - time;
                assert!(
                    found != &*value.to_string(),
                    "{key} was served {late:?} after its deadline"
                );
            }
            None => {}
        }
        self.gone_by[slot] = None;
        let ttl = fastrand::choice([20, 300, 1000, 3000]).unwrap();
        let write = (write.replace("KEY", &key))
            .replace("VALUE", &self.count.to_string())
            .replace("TTL", &ttl.to_string());
        if run_whole(client, &write)? {
            let deadline = Instant::now() + Duration::from_millis(ttl + 2);
            self.gone_by[slot] = Some((self.count, deadline));
        }
        Ok(())
    }

    /// Traffic that gives the node something to hold, expire and replay.
    fn fill(&self, client: &mut Client) -> io::Result<()> {
        let (worker, count, key) = (self.worker, self.count, fastrand::usize(..200));
        let member = count % 8;
        let line = match fastrand::u8(..9) {
            0 => format!("HSET h:{worker}:{key} f{member} {count}"),
            1 => format!("SADD s:{worker}:{key} {member}"),
            2 => format!("ZADD z:{worker}:{key} {count} {member}"),
            3 => format!("XADD x:{worker}:{key} MAXLEN 8 * n {count}"),
            4 => format!(
                "SET page:{worker}:{count} {} EX 5",
                "x".repeat(key * 40 + 1)
            ),
            5 => format!("HGETALL h:{worker}:{key}"),
            6 => format!("SMEMBERS s:{worker}:{key}"),
            7 => format!("GET page:{worker}:{}", count - key as i64),
            _ => format!("EXPIRE h:{worker}:{key} 30"),
        };
        run(client, &line).map(drop)
    }

    /// Compares the promises with what the upstream has once everything is replayed.
    pub fn audit(&self, upstream: &mut Client) {
        let worker = self.worker;
        let mut log: Vec<i64> = Vec::new();
        for list in 0..=self.count / LOG_LENGTH {
            let list = upstream.run(&format!("LRANGE log:{worker}:{list} 0 -1"));
            log.extend(list.texts().iter().map(|text| text.parse::<i64>().unwrap()));
        }
        assert!(
            log.is_sorted_by(|a, b| a < b),
            "worker {worker}: a push was doubled or overtaken"
        );
        assert!(!self.pushed.is_empty());
        let is_there = |entry: &&i64| log.binary_search(entry).is_ok();
        let lost = self.pushed.iter().find(|entry| !is_there(entry));
        assert_eq!(lost, None, "worker {worker}: lost");
        let applied = self.refused.iter().find(is_there);
        assert_eq!(applied, None, "worker {worker}: refused yet applied");

        let mut number = |name: &str| -> i64 {
            let value = upstream.run(&format!("GET {name}:{worker}"));
            value.text().parse().unwrap()
        };
        assert!(number("last") >= self.last_set, "worker {worker}");
        let (tally, possible) = (
            number("tally"),
            self.increments_acknowledged..=self.increments_sent,
        );
        assert!(
            possible.contains(&tally),
            "worker {worker}: counted {tally}, not {possible:?}"
        );
    }
}
