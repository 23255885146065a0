//! Connections between the nodes and the upstream. Each keeps its bytes in order, and promises
//! nothing else.

use std::collections::VecDeque;

use holdover_engine::Millis;
use holdover_engine::sidecar::ConnectionId;

use crate::history::History;
use crate::plan::{Plan, TIMEOUT};
use crate::upstream::Served;
use crate::{one_in, pick};

/// Replay is short, so it gets more than its share of accidents.
const ACCIDENTS_IN_RECOVERY: u32 = 8;

pub enum Packet {
    Bytes(Vec<u8>),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

/// One direction of a connection.
#[derive(Default)]
struct Pipe {
    /// Each with the time when it is due. None overtakes another.
    packets: VecDeque<(Millis, Packet)>,
    has_ended: bool,
}

impl Pipe {
    fn put(&mut self, due: Millis, packet: Packet) {
        if !self.has_ended {
            self.has_ended = matches!(packet, Packet::End);
            self.packets.push_back((due, packet));
        }
    }
}

pub struct Wire {
    pub node: usize,
    /// Counts over the whole run, for the trace.
    pub number: u64,
    /// The node's name for it, until the node lets go.
    pub id: Option<ConnectionId>,
    /// What the node has received and not yet used.
    pub received: Vec<u8>,
    pub served: Served,
    pipes: [Pipe; 2],
}

/// The way between one node and the upstream.
#[derive(Clone, Default)]
pub struct Route {
    /// For each direction.
    pub silent_until: [Millis; 2],
    pub refuses_until: Millis,
    pub is_recovering: bool,
}

pub struct Network<'p> {
    plan: &'p Plan,
    pub wires: Vec<Wire>,
    pub routes: Vec<Route>,
    pub has_accidents: bool,
    opened: u64,
}

impl<'p> Network<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        Self {
            plan,
            wires: Vec::new(),
            routes: vec![Route::default(); plan.machines.len()],
            has_accidents: true,
            opened: 0,
        }
    }

    pub fn connect(&mut self, node: usize, id: ConnectionId, now: Millis) {
        self.opened += 1;
        self.wires.push(Wire {
            node,
            number: self.opened,
            id: Some(id),
            received: Vec::new(),
            served: Served::NotYet,
            pipes: Default::default(),
        });
        if now < self.routes[node].refuses_until {
            self.reset(self.wires.len() - 1, now);
        }
    }

    pub fn find(&self, node: usize, id: ConnectionId) -> Option<usize> {
        self.wires
            .iter()
            .position(|wire| wire.node == node && wire.id == Some(id))
    }

    /// The wires that a node has open.
    pub fn wires_of(&self, node: usize) -> Vec<usize> {
        (0..self.wires.len())
            .filter(|&at| self.wires[at].node == node && self.wires[at].id.is_some())
            .collect()
    }

    /// Sends bytes, unless an accident stops or holds up those after some byte.
    pub fn send(
        &mut self,
        at: usize,
        direction: Direction,
        mut bytes: Vec<u8>,
        history: &mut History,
    ) {
        let (wire, now) = (&mut self.wires[at], history.now);
        history.note_bytes(
            || format!("  n{} wire {} {direction:?}:", wire.node, wire.number),
            &bytes,
        );
        let due = now + fastrand::i64(0..=self.plan.longest_delay);
        let share = if self.routes[wire.node].is_recovering {
            ACCIDENTS_IN_RECOVERY
        } else {
            1
        };
        let pipe = &mut wire.pipes[direction as usize];
        if pipe.has_ended || !self.has_accidents || !one_in(self.plan.packets_per_accident / share)
        {
            return pipe.put(due, Packet::Bytes(bytes));
        }
        let rest = bytes.split_off(pick(&[0, fastrand::usize(..=bytes.len())]));
        let (length, delay) = (bytes.len(), fastrand::i64(1..4 * TIMEOUT));
        pipe.put(due, Packet::Bytes(bytes));
        let (is_delivered, is_reset) =
            pick(&[(true, false), (true, false), (true, true), (false, true)]);
        if is_delivered {
            pipe.put(due + delay, Packet::Bytes(rest));
        }
        history.note(|| {
            let fate = if is_delivered {
                format!("comes {delay} ms late")
            } else {
                "is lost".into()
            };
            format!(
                "FAULT wire {}: what follows byte {length} {fate}; reset: {is_reset}",
                wire.number
            )
        });
        if is_reset {
            self.reset(at, due);
        }
    }

    /// Both ends hear, after what is already on its way to them, that the connection is over.
    pub fn reset(&mut self, at: usize, due: Millis) {
        self.wires[at]
            .pipes
            .iter_mut()
            .for_each(|pipe| pipe.put(due, Packet::End));
    }

    /// Resets a node's connections, and refuses new ones for a while.
    pub fn cut(&mut self, node: usize, now: Millis, until: Millis) {
        self.routes[node].refuses_until = until;
        self.wires_of(node)
            .into_iter()
            .for_each(|at| self.reset(at, now));
    }

    /// The node lets go. What it has sent still arrives.
    pub fn close(&mut self, at: usize, now: Millis) {
        self.wires[at].id = None;
        self.reset(at, now);
    }

    /// The upstream lets go.
    pub fn hang_up(&mut self, at: usize, due: Millis) {
        self.wires[at].served = Served::NoLonger;
        self.reset(at, due);
    }

    pub fn receive(&mut self, at: usize, direction: Direction, now: Millis) -> Option<Packet> {
        let wire = &mut self.wires[at];
        let is_open = now >= self.routes[wire.node].silent_until[direction as usize];
        let (_, packet) = wire.pipes[direction as usize]
            .packets
            .pop_front_if(|(due, _)| is_open && *due <= now)?;
        Some(packet)
    }

    pub fn remove_dead_wires(&mut self) {
        self.wires
            .retain(|wire| wire.id.is_some() || !matches!(wire.served, Served::NoLonger));
    }

    /// Whether nothing is on its way.
    pub fn is_quiet(&self) -> bool {
        self.wires
            .iter()
            .all(|wire| wire.pipes.iter().all(|pipe| pipe.packets.is_empty()))
    }
}
