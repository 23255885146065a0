//! Sends the same random commands to Redis and to a subject, and compares replies and data.
//!
//! `DIFFERENTIAL_SEED` and `DIFFERENTIAL_COMMANDS` choose another run, or a longer one.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::generate::{Args, FAMILIES, Family, Form, Rng, Sequel, sorted, sorted_pairs, spoil};
use crate::{Client, Flavor, Redis, Value};

/// Something that answers commands.
pub trait Target {
    /// The replies to `commands`, in order.
    fn answer(&mut self, commands: &[Args]) -> Vec<Value>;

    /// A subject with a Redis behind it sends that `look`, so that it stops counting an expired key.
    fn reclaim(&mut self, _look: &Args) {}
}

impl Target for Client {
    fn answer(&mut self, commands: &[Args]) -> Vec<Value> {
        self.pipeline(commands)
    }
}

/// Starts the Redis to compare with.
pub fn reference() -> Redis {
    // Blocked clients time out only as often as this.
    Redis::start(Flavor::Redis, &["--hz", "500"])
}

const PLAIN: &Form = &Form::new("");
const BATCH_LEN: usize = 100;
/// The generated commands keep to these.
const DATABASES: [&str; 2] = ["1", "0"];

fn from_environment(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().expect("a number"))
}

/// The families to check: all, or the one that `DIFFERENTIAL_FAMILY` names.
pub fn families() -> &'static [Family] {
    std::env::var("DIFFERENTIAL_FAMILY")
        .map_or(FAMILIES, |name| std::slice::from_ref(Family::named(&name)))
}

fn words(words: &[&[u8]]) -> Args {
    words.iter().map(|word| word.to_vec()).collect()
}

/// A command on one line.
pub fn display(args: &Args) -> String {
    let quoted: Vec<_> = args
        .iter()
        .map(|arg| format!("\"{}\"", arg.escape_ascii()))
        .collect();
    quoted.join(" ")
}

/// Runs about `count` commands, most of them `family`'s, and panics at the first difference.
pub fn compare(
    family: &Family,
    seed: u64,
    count: u64,
    redis: &mut dyn Target,
    subject: &mut dyn Target,
) {
    let seed = seed + from_environment("DIFFERENTIAL_SEED").unwrap_or(0);
    let count = from_environment("DIFFERENTIAL_COMMANDS").unwrap_or(count) as usize;
    let mut run = Run {
        redis,
        subject,
        label: format!("{}, seed {seed}", family.name),
        history: Vec::new(),
    };
    let mut rng = Rng::with_seed(seed);
    let mut batch = vec![(words(&[b"FLUSHALL"]), PLAIN)];
    while run.history.len() < count {
        let source = if rng.u8(..8) == 0 {
            &FAMILIES[rng.usize(..FAMILIES.len())]
        } else {
            family
        };
        let form = source.form(&mut rng);
        let mut args = source.command(form, &mut rng);
        if form.may_spoil && rng.u8(..7) == 0 {
            spoil(&mut args, &mut rng);
        }
        batch.push((args.clone(), form));
        match (form.sequel, args.get(1)) {
            (Sequel::DeleteKey, Some(key)) => batch.push((words(&[b"DEL", key]), PLAIN)),
            (Sequel::Expiry(look), _) => {
                run.compare_replies(&mut batch);
                std::thread::sleep(Duration::from_millis(3));
                run.redis.answer(&[look(&args)]);
                run.subject.reclaim(&look(&args));
            }
            _ => {}
        }
        if batch.len() >= BATCH_LEN {
            run.compare_replies(&mut batch);
            run.compare_data();
        }
    }
    run.compare_replies(&mut batch);
    run.compare_data();
}

struct Run<'a> {
    redis: &'a mut dyn Target,
    subject: &'a mut dyn Target,
    label: String,
    history: Vec<(Args, Value)>,
}

impl Run<'_> {
    fn compare_replies(&mut self, batch: &mut Vec<(Args, &Form)>) {
        let (commands, forms): (Vec<Args>, Vec<&Form>) = batch.drain(..).unzip();
        let replies = self
            .redis
            .answer(&commands)
            .into_iter()
            .zip(self.subject.answer(&commands));
        for ((args, form), (wanted, got)) in commands.into_iter().zip(forms).zip(replies) {
            if !form.agrees(&args, &wanted, &got) {
                self.fail(&args, &wanted, &got);
            }
            self.history.push((args, wanted));
        }
    }

    fn compare_data(&mut self) {
        let (wanted, got) = (dump(self.redis), dump(self.subject));
        for place in wanted.keys().chain(got.keys()) {
            let [wanted, got] = [&wanted, &got].map(|data| data.get(place).unwrap_or(&Value::Null));
            if !PLAIN.times(1).agrees(&Args::new(), wanted, got) {
                self.fail(
                    &words(&[b"the data in", place.0.as_bytes(), &place.1]),
                    wanted,
                    got,
                );
            }
        }
    }

    /// Panics, with the last commands that had a key in common with `args`.
    fn fail(&self, args: &Args, wanted: &Value, got: &Value) -> ! {
        let has_keys = args.iter().any(|arg| arg.contains(&b':'));
        let is_related = |earlier: &Args| {
            !has_keys
                || earlier
                    .iter()
                    .any(|arg| arg.contains(&b':') && args.contains(arg))
        };
        let related = self
            .history
            .iter()
            .rev()
            .filter(|(earlier, _)| is_related(earlier))
            .take(10);
        let mut lines: Vec<_> = related
            .map(|(earlier, reply)| {
                format!(
                    "  {:.200} -> {:.100}",
                    display(earlier),
                    format!("{reply:?}")
                )
            })
            .collect();
        lines.reverse();
        panic!(
            "{}, after {} commands:\n{}\n{}\n  Redis: {wanted:?}\n  ours:  {got:?}",
            self.label,
            self.history.len(),
            lines.join("\n"),
            display(args),
        );
    }
}

/// Every key's type, deadline and content, by database and key.
pub fn dump(target: &mut dyn Target) -> BTreeMap<(&'static str, Vec<u8>), Value> {
    let mut data = BTreeMap::new();
    for db in DATABASES {
        let listing = target.answer(&[words(&[b"SELECT", db.as_bytes()]), words(&[b"KEYS", b"*"])]);
        let keys: Vec<_> = listing[1]
            .items()
            .iter()
            .filter_map(Value::as_bytes)
            .collect();
        let each = |name: &[u8]| {
            keys.iter()
                .map(|key| words(&[name, key]))
                .collect::<Vec<_>>()
        };
        let (kinds, deadlines) = (
            target.answer(&each(b"TYPE")),
            target.answer(&each(b"PEXPIRETIME")),
        );
        let reads: Vec<_> = keys
            .iter()
            .zip(&kinds)
            .map(|(key, kind)| reading(kind.text(), key))
            .collect();
        let contents = target.answer(&reads).into_iter().zip(reads);
        for ((kind, deadline), (content, mut read)) in
            kinds.into_iter().zip(deadlines).zip(contents)
        {
            let content = match kind.text() {
                "hash" => sorted_pairs(&read, content),
                "set" => sorted(&read, content),
                _ => content,
            };
            data.insert(
                (db, read.swap_remove(1)),
                Value::Array(vec![kind, deadline, content]),
            );
        }
    }
    data
}

fn reading(kind: &str, key: &[u8]) -> Args {
    match kind {
        "hash" => words(&[b"HGETALL", key]),
        "list" => words(&[b"LRANGE", key, b"0", b"-1"]),
        "set" => words(&[b"SMEMBERS", key]),
        "zset" => words(&[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]),
        "stream" => words(&[b"XRANGE", key, b"-", b"+"]),
        _ => words(&[b"GET", key]),
    }
}
