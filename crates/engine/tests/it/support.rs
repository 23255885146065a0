//! An engine on a manual clock, and callers that drive their sessions as a server would.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::Wake,
};

use holdover_engine::sidecar::Link;
use holdover_engine::{Clock, Engine, Millis, Peer, Refusal, Session, Settings};
use holdover_resp::{FrameScanner, encode_command, split_words};
use holdover_storage::{DataFolder, FakeDisk};
use holdover_testkit::Value;

pub const START: Millis = 1_700_000_000_000;

/// The defaults with these redis.conf lines, keeping nothing on disk.
pub fn settings(lines: &[&str]) -> Settings {
    let mut settings = Settings::in_memory();
    for line in lines {
        let words = split_words(line.as_bytes()).unwrap();
        settings
            .set(str::from_utf8(&words[0]).unwrap(), &words[1..])
            .unwrap();
    }
    settings
}

pub struct Rig {
    pub engine: Arc<Engine>,
    pub clock: Clock,
}

impl Rig {
    pub fn new(lines: &[&str]) -> Self {
        Self::with(settings(lines))
    }

    pub fn with(settings: Settings) -> Self {
        let clock = Clock::manual(START);
        let folder = settings
            .upstream
            .is_some()
            .then(|| DataFolder::in_memory(FakeDisk::default()));
        let engine = Engine::open(settings, clock.clone(), folder).unwrap();
        // An upstream is never reached here.
        if let Some(link) = Link::new(engine.clone(), std::task::Waker::noop().clone()) {
            link.handle_primary_changed();
        }
        Self { engine, clock }
    }

    pub fn caller(&self) -> Caller {
        Caller::new(&self.engine)
    }

    /// Does all the background work that is due.
    pub fn maintain(&self) {
        while self.engine.maintain().is_zero() {}
    }
}

#[derive(Default)]
struct Alarm(AtomicBool);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// It calls `handle_wake` only when woken or due, so a lost wake fails a test.
pub struct Caller {
    pub session: Session,
    engine: Arc<Engine>,
    alarm: Arc<Alarm>,
    input: Vec<u8>,
    frames: VecDeque<Vec<u8>>,
}

impl Caller {
    pub fn new(engine: &Arc<Engine>) -> Self {
        let peer = Peer {
            address: "127.0.0.1:5000".into(),
            is_loopback: true,
            ..Peer::default()
        };
        Self::from_peer(engine, peer).unwrap()
    }

    pub fn from_peer(engine: &Arc<Engine>, peer: Peer) -> Result<Self, Refusal> {
        let alarm = Arc::<Alarm>::default();
        let session = Session::new(engine.clone(), peer, alarm.clone().into())?;
        Ok(Self {
            session,
            engine: engine.clone(),
            alarm,
            input: Vec::new(),
            frames: VecDeque::new(),
        })
    }

    pub fn resp3(mut self) -> Self {
        assert_eq!(*self.run("HELLO 3").get("proto").unwrap(), 3);
        self
    }

    /// Sends commands separated by `; ` in one write, and takes no output.
    pub fn send(&mut self, lines: &str) {
        self.input.extend(encode_lines(lines));
        self.offer();
    }

    fn offer(&mut self) -> usize {
        let consumed = self.session.handle_input(&self.input);
        self.input.drain(..consumed);
        consumed
    }

    /// Drives the session until it rests. False if it had nothing to do.
    pub fn poll(&mut self) -> bool {
        let mut has_worked = false;
        loop {
            let is_due = self
                .session
                .wake_at()
                .is_some_and(|time| time <= self.engine.now());
            let is_woken =
                self.alarm.0.swap(false, SeqCst) || (is_due && !self.session.is_killed());
            if is_woken {
                self.session.handle_wake();
            }
            let has_output = self.session.has_output();
            if !is_woken && !has_output {
                return has_worked;
            }
            has_worked = true;
            self.take_output();
            if !self.input.is_empty() {
                self.offer();
            }
        }
    }

    fn take_output(&mut self) {
        let mut output = Vec::new();
        self.engine.commit().unwrap();
        self.session.swap_output(&mut output);
        let mut rest = &output[..];
        while !rest.is_empty() {
            let len = FrameScanner::default()
                .scan(rest)
                .unwrap()
                .expect("output ends in half a reply");
            self.frames
                .push_back(rest.split_off(..len).unwrap().to_vec());
        }
    }

    /// Every reply and push so far, as sent.
    pub fn take_raw(&mut self) -> Vec<Vec<u8>> {
        self.poll();
        self.frames.drain(..).collect()
    }

    pub fn take(&mut self) -> Vec<Value> {
        self.take_raw()
            .iter()
            .map(|frame| Value::parse(frame))
            .collect()
    }

    /// Every reply and push so far, with a space for each line end.
    pub fn take_text(&mut self) -> String {
        String::from_utf8_lossy(&self.take_raw().concat())
            .replace("\r\n", " ")
            .trim_end()
            .into()
    }

    pub fn talk(&mut self, lines: &str) -> String {
        self.send(lines);
        self.take_text()
    }

    /// Runs a command that must give exactly one frame.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Value {
        self.send(line);
        let mut values = self.take();
        assert_eq!(values.len(), 1, "{line} gave {values:?}");
        values.remove(0)
    }

    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.run("INFO");
        let value = info
            .text()
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value
            .unwrap_or_else(|| panic!("INFO has no {field}"))
            .into()
    }
}

/// Encodes commands that are separated by `; ` and quoted as in redis-cli.
pub fn encode_lines(lines: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for line in lines.split("; ") {
        encode_command(&mut bytes, &split_words(line.as_bytes()).unwrap());
    }
    bytes
}
