//! A deterministic simulation of several nodes in front of one upstream.
//!
//! A seed picks the keys, the settings, the requests and the faults. Real engines run them, one
//! simulated millisecond at a time. Then everything is healed, and what the clients saw is checked
//! against what the upstream held.

mod check;
mod client;
mod conversation;
mod faults;
mod history;
mod network;
mod node;
mod plan;
mod upstream;
mod workload;
mod world;

use self::{history::History, plan::Plan, world::World};

/// A safeguard that the upstream defeats, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    /// `CLIENT KILL` says that it worked and kills nothing.
    Fencing,
    /// The replay marker forgets how far replay has come.
    Marker,
    /// `PING` is answered ahead of the invalidations that were due before it.
    Barrier,
}

/// What is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Every request gets exactly one reply, in order.
    Replies,
    /// Nothing is served or kept past its deadline.
    Expiry,
    /// Reads in normal mode are linearizable.
    Freshness,
    /// No acknowledged write, and no value that replay overwrites unseen, goes without a record.
    Durability,
    /// No write is applied twice, and no refused write at all.
    Once,
    /// No write lands on top of a later one, and no deleted value comes back.
    Order,
    /// Every node starts, returns to normal mode with nothing pending, and agrees with the upstream.
    Recovery,
    /// Nothing panics.
    NoPanic,
}

/// A broken promise.
#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which one.
    pub promise: Promise,
    /// What was seen, in the names that the trace uses.
    pub detail: String,
}

type Verdict = Result<(), Violation>;

impl Promise {
    fn broken<T>(self, detail: String) -> Result<T, Violation> {
        Err(Violation {
            promise: self,
            detail,
        })
    }
}

/// Runs one seed.
pub fn run(seed: u64, sabotage: Option<Sabotage>) -> Result<(), Violation> {
    simulate(seed, sabotage, &mut History::default())
}

/// Runs one seed, and also tells all that happened, a line for each event.
pub fn trace(seed: u64, sabotage: Option<Sabotage>) -> (Result<(), Violation>, Vec<String>) {
    let mut history = History {
        trace: Some(Vec::new()),
        ..History::default()
    };
    (
        simulate(seed, sabotage, &mut history),
        history.trace.unwrap_or_default(),
    )
}

/// The engines draw from the thread's generator and keep counts in the thread, so each run gets a new one.
fn simulate(seed: u64, sabotage: Option<Sabotage>, history: &mut History) -> Verdict {
    let run = || {
        fastrand::seed(seed);
        let plan = Plan::draw(sabotage);
        history.note(|| format!("{plan:?}"));
        World::new(&plan, history).run()?;
        check::all(&plan, history)
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|_| Promise::NoPanic.broken("see the message on standard error".into()))
}

/// True once in `times`, on average.
fn one_in(times: u32) -> bool {
    fastrand::u32(..times) == 0
}

fn pick<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}
