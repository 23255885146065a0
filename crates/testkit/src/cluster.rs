//! A Redis Cluster of primaries.

use crate::{Flavor, Port, Redis, Value, eventually, eventually_eq};

const SLOTS: usize = 16_384;

/// Primaries that share the slots evenly. The rest go on serving when one dies.
pub struct Cluster {
    /// The shards, in the order of their first slots.
    pub nodes: Vec<Redis>,
    owners: Vec<usize>,
    bus_ports: Vec<Port>,
}

impl Cluster {
    /// Starts `shards` servers with `args`, and waits until each knows the owner of every slot.
    #[track_caller]
    pub fn start(flavor: Flavor, shards: usize, args: &[&str]) -> Self {
        let bus_ports: Vec<_> = (0..shards).map(|_| Port::reserve()).collect();
        let first_slot = |shard| shard * SLOTS / shards;
        let mut nodes = Vec::<Redis>::new();
        let mut owners = Vec::new();
        for (shard, bus_port) in bus_ports.iter().enumerate() {
            let node = start_node(flavor, bus_port, args);
            let (first, end) = (first_slot(shard), first_slot(shard + 1));
            order(&node, &format!("ADDSLOTSRANGE {first} {}", end - 1));
            order(&node, &format!("SET-CONFIG-EPOCH {}", shard + 1));
            introduce(&node, &nodes, &bus_ports);
            owners.resize(end, shard);
            nodes.push(node);
        }
        for node in &nodes {
            eventually("the cluster to form", || {
                let info = node.client().run("CLUSTER INFO");
                info.text().contains("cluster_state:ok")
                    && info.text().contains(&format!("cluster_slots_ok:{SLOTS}"))
            });
        }
        Self {
            nodes,
            owners,
            bus_ports,
        }
    }

    /// Starts a replica of `shard`, and waits until it is in step and every primary knows it as one.
    #[track_caller]
    pub fn add_replica(&mut self, flavor: Flavor, shard: usize) -> Redis {
        let bus_port = Port::reserve();
        let replica = start_node(flavor, &bus_port, &[]);
        introduce(&replica, &self.nodes, &self.bus_ports);
        self.bus_ports.push(bus_port);
        let primary = id_of(&self.nodes[shard]);
        eventually_eq(
            || {
                replica
                    .client()
                    .run(&format!("CLUSTER REPLICATE {primary}"))
            },
            "OK",
        );
        eventually_eq(|| replica.info("master_link_status"), "up");
        for node in &self.nodes {
            eventually_eq(
                || {
                    node.client()
                        .run(&format!("CLUSTER REPLICAS {primary}"))
                        .items()
                        .len()
                },
                1,
            );
        }
        replica
    }

    /// The URL of the first node.
    pub fn url(&self) -> String {
        self.nodes[0].url()
    }

    /// The slot of `key`.
    pub fn slot_of(&self, key: &str) -> usize {
        let hash_tag = key
            .split_once('{')
            .and_then(|(_, rest)| rest.split_once('}'));
        let hashed = hash_tag
            .map(|(tag, _)| tag)
            .filter(|tag| !tag.is_empty())
            .unwrap_or(key);
        // CRC-16/XMODEM.
        let crc = hashed.bytes().fold(0u16, |crc, byte| {
            (0..8).fold(crc ^ (u16::from(byte) << 8), |crc, _| {
                (crc << 1) ^ ((crc >> 15) * 0x1021)
            })
        });
        usize::from(crc) % SLOTS
    }

    /// The index in `nodes` of the owner of `key`.
    pub fn shard_of(&self, key: &str) -> usize {
        self.owners[self.slot_of(key)]
    }

    /// A key that starts with `prefix` and belongs to `shard`.
    pub fn key_on(&self, shard: usize, prefix: &str) -> String {
        let mut keys = (0..SLOTS).map(|number| format!("{prefix}{number}"));
        keys.find(|key| self.shard_of(key) == shard)
            .expect("the shard has slots")
    }

    /// Runs a command on the owner of its first argument; no argument holds spaces.
    #[track_caller]
    pub fn run(&self, line: &str) -> Value {
        let key = line
            .split_whitespace()
            .nth(1)
            .expect("the command has a key");
        self.nodes[self.shard_of(key)].client().run(line)
    }

    /// Announces a move of `slot` to the shard `to`. Its keys stay, and new ones get `ASK`.
    #[track_caller]
    pub fn announce_move(&self, slot: usize, to: usize) {
        let (source, target) = (&self.nodes[self.owners[slot]], &self.nodes[to]);
        order(
            target,
            &format!("SETSLOT {slot} IMPORTING {}", id_of(source)),
        );
        order(
            source,
            &format!("SETSLOT {slot} MIGRATING {}", id_of(target)),
        );
    }

    /// Moves the keys of `slot` to the shard `to`, and leaves the old owner answering `ASK`.
    #[track_caller]
    pub fn begin_move(&self, slot: usize, to: usize) {
        self.announce_move(slot, to);
        let (mut client, port) = (
            self.nodes[self.owners[slot]].client(),
            self.nodes[to].port().to_string(),
        );
        let keys = client.run(&format!("CLUSTER GETKEYSINSLOT {slot} {}", i32::MAX));
        for key in keys.texts() {
            let reply = client.call(&["MIGRATE", "127.0.0.1", &port, key, "0", "30000"]);
            assert!(reply == "OK" || reply == "NOKEY", "MIGRATE gave {reply:?}");
        }
    }

    /// Ends what [`begin_move`](Self::begin_move) began: the others now answer `MOVED`.
    #[track_caller]
    pub fn finish_move(&mut self, slot: usize, to: usize) {
        let assignment = format!("SETSLOT {slot} NODE {}", id_of(&self.nodes[to]));
        // The new owner first, or it would send clients back to the old one.
        for node in self.nodes[to..].iter().chain(&self.nodes[..to]) {
            order(node, &assignment);
        }
        self.owners[slot] = to;
    }

    /// Moves `slot`, with its keys, to the shard `to`.
    #[track_caller]
    pub fn move_slot(&mut self, slot: usize, to: usize) {
        self.begin_move(slot, to);
        self.finish_move(slot, to);
    }
}

#[track_caller]
fn start_node(flavor: Flavor, bus_port: &Port, args: &[&str]) -> Redis {
    let flags = format!(
        "--cluster-enabled yes --cluster-port {} --cluster-require-full-coverage no",
        bus_port.number()
    );
    let flags: Vec<_> = flags.split(' ').chain(args.iter().copied()).collect();
    Redis::start(flavor, &flags)
}

#[track_caller]
fn introduce(node: &Redis, others: &[Redis], bus_ports: &[Port]) {
    for (other, bus_port) in others.iter().zip(bus_ports) {
        order(
            node,
            &format!("MEET 127.0.0.1 {} {}", other.port(), bus_port.number()),
        );
    }
}

#[track_caller]
fn order(node: &Redis, subcommand: &str) {
    assert_eq!(
        node.client().run(&format!("CLUSTER {subcommand}")),
        "OK",
        "{subcommand}"
    );
}

fn id_of(node: &Redis) -> String {
    node.client().run("CLUSTER MYID").text().to_owned()
}
