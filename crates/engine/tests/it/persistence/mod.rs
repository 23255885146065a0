//! A standalone node on a fake disk and a manual clock.

mod compaction;
mod crashes;
mod import;
mod restart;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use holdover_engine::{Clock, Engine, OpenError, Peer, Session, Settings};
use holdover_storage::{DataFolder, FakeDisk};
use holdover_testkit::differential::{Target, dump};
use holdover_testkit::generate::Args;
use holdover_testkit::{Value, encode};

type Data = BTreeMap<(&'static str, Vec<u8>), Value>;

const START: i64 = 1_700_000_000_000;

struct Node {
    engine: Arc<Engine>,
    session: Session,
    disk: FakeDisk,
    clock: Clock,
}

impl Node {
    fn open(disk: &FakeDisk, clock: &Clock, lines: &[&str]) -> Result<Self, OpenError> {
        let mut settings = Settings::default();
        for (name, value) in lines.iter().map(|line| line.split_once(' ').unwrap()) {
            settings.set(name, &[value]).unwrap();
        }
        let engine = Engine::open(
            settings,
            clock.clone(),
            Some(DataFolder::in_memory(disk.clone())),
        )?;
        let peer = Peer::in_process();
        let session = Session::new(engine.clone(), peer, Waker::noop().clone())
            .ok()
            .unwrap();
        Ok(Self {
            engine,
            session,
            disk: disk.clone(),
            clock: clock.clone(),
        })
    }

    fn on(disk: &FakeDisk, settings: &[&str]) -> Self {
        Self::open(disk, &Clock::manual(START), settings).unwrap()
    }

    fn new(settings: &[&str]) -> Self {
        Self::on(&FakeDisk::new(), settings)
    }

    /// `kill -9`, and a start `millis` later.
    fn restart(&mut self, millis: i64, settings: &[&str]) {
        self.disk.kill();
        self.clock.advance(millis);
        *self = Self::open(&self.disk, &self.clock, settings).unwrap();
    }

    /// The reply, unless a driver would have hung up.
    fn try_call(&mut self, args: &[impl AsRef<[u8]>]) -> Option<Value> {
        let (mut input, mut output) = (Vec::new(), Vec::new());
        encode(&mut input, args);
        assert_eq!(self.session.handle_input(&input), input.len());
        if self.session.is_blocked() {
            self.clock.set(self.session.wake_at().unwrap());
            self.session.handle_wake();
        }
        let is_committed = self.engine.commit().is_ok();
        self.session.swap_output(&mut output);
        (!self.session.take_has_written() || is_committed).then(|| Value::parse(&output))
    }

    fn try_run(&mut self, line: &str) -> Option<Value> {
        self.try_call(&line.split(' ').collect::<Vec<_>>())
    }

    fn run(&mut self, line: &str) -> Value {
        self.try_run(line).unwrap()
    }

    fn run_all(&mut self, lines: &[&str]) {
        for line in lines {
            assert_eq!(self.run(line).as_error(), None, "{line}");
        }
    }

    /// Does the background work that is due.
    fn work(&self) {
        while self.engine.maintain().is_zero() {}
        while self
            .engine
            .persistence()
            .snapshot_step(self.engine.keyspace())
            .is_zero()
        {}
        self.engine.persistence().sync_step();
    }

    fn compact(&mut self) {
        assert_eq!(
            self.run("BGREWRITEAOF"),
            "Background append only file rewriting started"
        );
        self.work();
    }

    fn info(&mut self, field: &str) -> String {
        let info = self.run("INFO persistence");
        info.text()
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .unwrap()
            .to_owned()
    }

    fn data(&mut self) -> Data {
        let data = dump(self);
        self.run("SELECT 0");
        data
    }

    fn files(&self) -> Vec<String> {
        self.engine.folder().unwrap().list().unwrap()
    }
}

impl Target for Node {
    fn answer(&mut self, commands: &[Args]) -> Vec<Value> {
        commands
            .iter()
            .map(|args| self.try_call(args).unwrap())
            .collect()
    }
}
