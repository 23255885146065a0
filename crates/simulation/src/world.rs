//! One run: load under faults, then healing.

use holdover_engine::Millis;

use crate::client::Client;
use crate::history::History;
use crate::network::Network;
use crate::node::{Node, TICK};
use crate::plan::{Plan, START_OF_A_PERIOD};
use crate::upstream::Upstream;
use crate::{Promise, Verdict, one_in};

const LONGEST_HEALING: Millis = 5_000;
/// From the start of their period, with a margin that is less than the one before they expire.
const STAMP_LIFETIME: Millis = (20 * 60 + 10) * 1000;
const SAVE_PERIOD: u32 = 300;

pub struct World<'a> {
    plan: &'a Plan,
    pub history: &'a mut History,
    pub network: Network<'a>,
    pub upstream: Upstream<'a>,
    pub nodes: Vec<Node<'a>>,
    /// A client of the upstream itself, which is never cut off.
    pub direct: Option<Client>,
    /// When the last fault ends. Until a node notices one, all may seem well.
    pub faults_until: Millis,
}

impl<'a> World<'a> {
    pub fn new(plan: &'a Plan, history: &'a mut History) -> Self {
        Self {
            plan,
            network: Network::new(plan),
            upstream: Upstream::new(plan, history),
            nodes: (0..plan.machines.len())
                .map(|index| Node::new(plan, index))
                .collect(),
            direct: None,
            faults_until: 0,
            history,
        }
    }

    pub fn run(mut self) -> Verdict {
        while self.history.now < self.plan.duration {
            self.step(true)?;
            self.step_direct_client()?;
            if one_in(SAVE_PERIOD) {
                self.upstream.save();
            }
            if let Some(&fault) =
                fastrand::choice(&self.plan.faults).filter(|_| one_in(self.plan.fault_period))
            {
                self.inflict(fault);
            }
        }
        self.network.has_accidents = false;
        self.settle()?;
        self.history.settled = Some(self.history.moment());
        if one_in(4) {
            self.read_mirrors_in_fallback()?;
        }
        self.nodes
            .iter_mut()
            .for_each(|node| node.read_every_key(self.history));
        self.settle()?;
        for (index, node) in self.nodes.iter().enumerate() {
            node.collect_conflicts(self.history);
            let pending = node
                .engine()
                .map_or(0, |engine| engine.stats().sidecar.pending);
            if pending > 0 {
                return Promise::Recovery.broken(format!(
                    "n{index} is in normal mode with {pending} writes pending"
                ));
            }
        }
        if one_in(8) {
            self.check_leftovers()?;
        }
        Ok(())
    }

    /// All of holdover's keys in the upstream expire, and a node that lives unlinks its stamps before that.
    fn check_leftovers(&mut self) -> Verdict {
        let now = self.history.now;
        self.history.now = START_OF_A_PERIOD + STAMP_LIFETIME - self.plan.start;
        (0..10 * TICK).try_for_each(|_| self.step(false))?;
        self.history.now = now;
        for (key, deadline) in self.upstream.own_keys() {
            let is_stamps = key.contains(":stamps:") && !key.ends_with("writers");
            if deadline.is_none() || (is_stamps && self.history.deaths.is_empty()) {
                return Promise::Recovery.broken(format!("{key} is left in the upstream"));
            }
        }
        Ok(())
    }

    /// A mirror that says it is ready must have all its keys, read or not.
    fn read_mirrors_in_fallback(&mut self) -> Verdict {
        // A key that has changed may be fetched only at the next tick.
        (0..TICK).try_for_each(|_| self.step(false))?;
        self.settle()?;
        let now = self.history.now;
        let is_ready = |&index: &usize| {
            self.nodes[index]
                .engine()
                .is_some_and(|engine| engine.stats().sidecar.mirror_ready)
        };
        let ready: Vec<_> = (0..self.nodes.len()).filter(is_ready).collect();
        ready
            .iter()
            .for_each(|&index| self.network.cut(index, now, now + 10));
        self.step(false)?;
        ready
            .iter()
            .for_each(|&index| self.nodes[index].read_every_key(self.history));
        self.settle()
    }

    fn step(&mut self, is_busy: bool) -> Verdict {
        self.history.now += 1;
        self.upstream.step(&mut self.network, self.history);
        for node in &mut self.nodes {
            node.step(is_busy, &mut self.network, self.history)?;
        }
        self.network.remove_dead_wires();
        Ok(())
    }

    fn step_direct_client(&mut self) -> Verdict {
        if !self.plan.has_direct_client || self.history.now < self.upstream.down_until {
            return Ok(());
        }
        let engine = &self.upstream.engine;
        let client = self
            .direct
            .get_or_insert_with(|| Client::new(engine, None, self.history));
        if one_in(self.plan.request_period) {
            client.request_something(self.plan, None, self.history);
        }
        let Some(replies) = client.exchange(engine.now()) else {
            return Ok(());
        };
        self.upstream.observe(None, self.history);
        client.receive(replies, self.plan, None, self.history)
    }

    /// Runs without new requests or faults until all is well.
    fn settle(&mut self) -> Verdict {
        let mut was_well = false;
        for _ in 0..LONGEST_HEALING {
            self.step(false)?;
            let is_well = |node: &Node| {
                node.rests_until <= self.history.now && node.is_normal() && !node.owes_replies()
            };
            let is_well = self.history.now >= self.faults_until
                && self.network.is_quiet()
                && self.nodes.iter().all(is_well);
            // The upstream may send an invalidation one step after its cause.
            if std::mem::replace(&mut was_well, is_well) && is_well {
                return Ok(());
            }
        }
        if self.nodes.iter().any(Node::owes_replies) {
            Promise::Replies.broken("a request was never answered".into())
        } else {
            Promise::Recovery.broken("a node never returned to normal mode".into())
        }
    }
}
