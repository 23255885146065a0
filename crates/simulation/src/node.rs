//! One machine: its disk and clock, the holdover process on it, and that process's clients.

use std::sync::Arc;

use holdover_engine::sidecar::{Link, LinkAction};
use holdover_engine::{Clock, Engine, Millis, Mode};
use holdover_storage::{DataFolder, FakeDisk};

use crate::client::Client;
use crate::conversation::{Bell, maintain};
use crate::history::{History, Moment, Spell};
use crate::network::{Direction, Network, Packet};
use crate::plan::Plan;
use crate::{Promise, Verdict, Violation, pick, workload};

const CLIENTS: usize = 2;
pub const TICK: Millis = Link::TICK.as_millis() as Millis;
/// Shorter than a real node's, in keeping with the rest of the run.
const SYNC_PERIOD: Millis = 10 * TICK;

struct Process {
    engine: Arc<Engine>,
    link: Link,
    bell: Arc<Bell>,
    clients: Vec<Client>,
    spell: Spell,
    tick_at: Millis,
    synced: Moment,
    /// When the disk will have done the sync that replay waits for.
    sync_ends_at: Option<Millis>,
}

pub struct Node<'p> {
    plan: &'p Plan,
    index: usize,
    clock: Clock,
    pub disk: FakeDisk,
    process: Option<Process>,
    /// Until then it is dead or frozen.
    pub rests_until: Millis,
}

impl<'p> Node<'p> {
    pub fn new(plan: &'p Plan, index: usize) -> Self {
        Self {
            plan,
            index,
            clock: Clock::manual(0),
            disk: FakeDisk::new(),
            process: None,
            rests_until: 0,
        }
    }

    pub fn engine(&self) -> Option<&Arc<Engine>> {
        self.process.as_ref().map(|process| &process.engine)
    }

    fn start(&self, history: &mut History) -> Result<Process, Violation> {
        history.note(|| format!("n{} starts", self.index));
        self.disk.fail_after(None);
        let folder = DataFolder::in_memory(self.disk.clone());
        let engine = Engine::open(
            self.plan.node_settings(self.index),
            self.clock.clone(),
            Some(folder),
        )
        .or_else(|error| {
            Promise::Recovery.broken(format!("n{} cannot start: {error}", self.index))
        })?;
        let (bell, since) = (Arc::<Bell>::default(), history.moment());
        Ok(Process {
            link: Link::new(engine.clone(), bell.clone().into()).expect("a node has an upstream"),
            bell,
            clients: (0..CLIENTS)
                .map(|_| Client::new(&engine, Some(self.index), history))
                .collect(),
            spell: Spell {
                mode: engine.mode(),
                since,
                recovered: None,
            },
            tick_at: history.now,
            synced: since,
            sync_ends_at: None,
            engine,
        })
    }

    /// `is_busy` has the clients make new requests.
    pub fn step(&mut self, is_busy: bool, network: &mut Network, history: &mut History) -> Verdict {
        let (now, index, plan) = (history.now, self.index, self.plan);
        if now < self.rests_until {
            return Ok(());
        }
        let clock = plan.start + plan.machines[index].skew + now;
        self.clock.set(clock);
        let process = match &mut self.process {
            Some(process) => process,
            None => self.process.insert(self.start(history)?),
        };
        // The clients' threads and the link's run in either order.
        let is_link_first = fastrand::bool();
        if is_link_first {
            process.drive_link(index, network, history);
        }
        for client in &mut process.clients {
            if is_busy {
                client.think(plan, Some(process.spell), history);
            }
            let Some(replies) = client.exchange(clock) else {
                continue;
            };
            if process.engine.commit().is_ok() || replies.is_empty() {
                client.receive(replies, plan, Some(process.spell), history)?;
            } else {
                // A server does not send what it could not make durable.
                std::mem::replace(client, Client::new(&process.engine, Some(index), history))
                    .disconnect(history);
            }
        }
        if !is_link_first {
            process.drive_link(index, network, history);
        }
        if process.bell.has_rung() {
            process.act(index, network, history);
        }
        Ok(())
    }

    /// Ends the process at once, and cuts the machine's power too if asked.
    pub fn kill(&mut self, cuts_power: bool, network: &mut Network, history: &mut History) {
        let Some(process) = self.process.take() else {
            return;
        };
        let moment = history.moment();
        history.deaths.push((self.index, moment));
        if cuts_power {
            self.disk.crash(fastrand::u64(..));
            if !self.plan.machines[self.index].syncs_always {
                history.excuse_unsynced(self.index, process.synced);
            }
        } else {
            self.disk.kill();
        }
        process
            .clients
            .into_iter()
            .for_each(|client| client.disconnect(history));
        network
            .wires_of(self.index)
            .into_iter()
            .for_each(|at| network.close(at, history.now));
    }

    pub fn collect_conflicts(&self, history: &mut History) {
        let Some(sidecar) = self.engine().and_then(|engine| engine.sidecar()) else {
            return;
        };
        let (conflicts, _) = sidecar
            .conflicts(0, usize::MAX, Millis::MIN)
            .expect("the conflict record can be read");
        for mut conflict in conflicts {
            conflict.at -= self.plan.start + self.plan.machines[self.index].skew;
            history.note(|| format!("n{} recorded {:.300}", self.index, format!("{conflict:?}")));
            history.conflicts.push((self.index, conflict));
        }
    }

    pub fn is_normal(&self) -> bool {
        self.engine()
            .is_some_and(|engine| engine.mode() == Mode::Normal)
    }

    pub fn owes_replies(&self) -> bool {
        self.process
            .iter()
            .flat_map(|process| &process.clients)
            .any(|client| !client.is_idle())
    }

    pub fn read_every_key(&mut self, history: &mut History) {
        let Some(process) = &mut self.process else {
            return;
        };
        for key in 0..self.plan.keys.len() {
            process.clients[0].request(
                self.plan,
                &[workload::read(self.plan, key)],
                Some(process.spell),
                history,
            );
        }
    }
}

impl Process {
    fn drive_link(&mut self, index: usize, network: &mut Network, history: &mut History) {
        let now = history.now;
        if now >= self.tick_at {
            self.tick_at = now + TICK;
            self.link.handle_tick();
            self.act(index, network, history);
            maintain(&self.engine);
        }
        if self.sync_ends_at.take_if(|end| *end <= now).is_some() {
            history.note(|| format!("n{index} syncs for replay"));
            let moment = history.moment();
            if self.link.sync().is_ok() {
                self.synced = moment;
            }
            self.act(index, network, history);
        }
        if now - self.synced.time >= SYNC_PERIOD {
            self.engine.persistence().sync_step();
            if self.link.tidy().is_ok() && self.engine.commit().is_ok() {
                self.synced = history.moment();
            }
        }
        for at in 0..network.wires.len() {
            while let Some(id) = network.wires[at]
                .id
                .filter(|_| network.wires[at].node == index)
                && let Some(packet) = network.receive(at, Direction::Down, now)
            {
                if let Packet::Bytes(mut bytes) = packet {
                    let received = &mut network.wires[at].received;
                    received.append(&mut bytes);
                    received.drain(..self.link.handle_input(id, received));
                } else {
                    network.close(at, now);
                    self.link.handle_closed(id, "the connection has ended");
                }
                self.act(index, network, history);
            }
        }
    }

    fn act(&mut self, index: usize, network: &mut Network, history: &mut History) {
        let mode = self.engine.mode();
        if mode != self.spell.mode {
            history.note(|| format!("n{index} is now in {mode}"));
            let since = history.moment();
            let recovered = if self.spell.mode == Mode::Fallback {
                Some(since)
            } else {
                self.spell.recovered
            };
            self.spell = Spell {
                mode,
                since,
                recovered,
            };
            if mode == Mode::Normal {
                history.recoveries.push((index, since));
            }
            network.routes[index].is_recovering = mode == Mode::Recovering;
        }
        let mut actions = Vec::new();
        self.link.poll_actions(&mut actions);
        for action in actions {
            match action {
                LinkAction::Connect { id, .. } => network.connect(index, id, history.now),
                LinkAction::Send(id, pieces) => {
                    if let Some(at) = network.find(index, id) {
                        network.send(at, Direction::Up, pieces.concat(), history);
                    }
                }
                LinkAction::Close(id) => network
                    .find(index, id)
                    .into_iter()
                    .for_each(|at| network.close(at, history.now)),
                LinkAction::Sync => self.sync_ends_at = Some(history.now + pick(&[0, 1, 3, 20])),
            }
        }
    }
}
