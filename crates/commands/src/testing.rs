//! Runs commands with no engine, for tests.

use holdover_keyspace::{Clock, Keyspace, Millis};
use holdover_resp::{Protocol, Reply};

use crate::{Block, Context, Detached, Effects, Host, find};

/// A keyspace on a manual clock, with one client.
pub struct Harness<H = Detached> {
    /// The keyspace's clock.
    pub clock: Clock,
    /// The data.
    pub keyspace: Keyspace,
    /// The last command's effects and intents.
    pub effects: Effects,
    /// The last command's wish to wait.
    pub block: Option<Block>,
    /// Hears of changes.
    pub host: H,
    /// The client's protocol.
    pub protocol: Protocol,
    /// The client's database.
    pub db: usize,
}

impl Harness {
    /// Where the clock starts.
    pub const START: Millis = 1_700_000_000_000;

    /// An empty keyspace and a RESP2 client.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<H: Default> Default for Harness<H> {
    fn default() -> Self {
        let clock = Clock::manual(Harness::START);
        let mut effects = Effects::recording();
        effects.set_wants_intents(true);
        let keyspace = Keyspace::new(clock.clone(), None);
        Self {
            clock,
            keyspace,
            effects,
            block: None,
            host: H::default(),
            protocol: Protocol::Resp2,
            db: 0,
        }
    }
}

impl<H: Host> Harness<H> {
    /// Runs a command with only its declared stripes locked, and returns the reply's bytes.
    /// One that would wait times out at once.
    ///
    /// # Panics
    /// If it is not a data command.
    pub fn run(&mut self, args: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let args: Vec<&[u8]> = args.iter().map(AsRef::as_ref).collect();
        let command =
            find(args[0]).unwrap_or_else(|| panic!("no command {}", args[0].escape_ascii()));
        let mut reply = Reply::new(self.protocol);
        self.effects.clear();
        let mut view = self
            .keyspace
            .lock(command.stripes(&self.keyspace, &args), self.db);
        let mut ctx =
            Context::new(&mut view, &mut reply, &mut self.effects, &mut self.host).allow_blocking();
        ctx.run(command, &args);
        self.block = ctx.take_block();
        if self.block.is_some() {
            reply.null_array();
        }
        reply.into_bytes()
    }

    /// Runs a line of words, and returns the reply with a space for each line break.
    pub fn line(&mut self, line: &str) -> String {
        let reply = self.run(&line.split_whitespace().collect::<Vec<_>>());
        String::from_utf8_lossy(&reply)
            .trim_end()
            .replace("\r\n", " ")
    }

    /// The last command's effects, each as a line of words.
    pub fn effect_lines(&self) -> Vec<String> {
        lines(self.effects.as_bytes())
    }

    /// The last command's intents, each as a line of words.
    pub fn intent_lines(&self) -> Vec<String> {
        lines(self.effects.intents())
    }
}

fn lines(encoded: &[u8]) -> Vec<String> {
    let effects = Effects::decode(encoded).map(|effect| effect.expect("effects decode"));
    effects
        .map(|effect| String::from_utf8_lossy(&effect.args.join(&b' ')).into_owned())
        .collect()
}
