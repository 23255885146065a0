//! A primary, its replica, and the Sentinel that watches them.

use std::fs;

use crate::{Flavor, Redis, Server, eventually, eventually_eq};

/// A group under one Sentinel, which fails over about a second after the primary dies.
pub struct Sentinel {
    /// The Sentinel itself.
    pub sentinel: Server,
    /// The two data servers. The first starts as the primary.
    pub nodes: [Redis; 2],
}

impl Sentinel {
    /// The name under which the group is watched.
    pub const NAME: &str = "main";

    /// Starts the group, with `args` for the data servers, and waits until it could fail over.
    #[track_caller]
    pub fn start(flavor: Flavor, args: &[&str]) -> Self {
        let primary = Redis::start(flavor, args);
        let replica = Redis::replica_of(&primary, flavor, args);
        let sentinel = Self::watch(&primary, flavor, args);
        let mut client = sentinel.client();
        eventually("Sentinel to know the replica", || {
            let replicas = client.call(&["SENTINEL", "REPLICAS", Self::NAME]);
            let mut states = replicas
                .items()
                .iter()
                .filter_map(|r| r.get("master-link-status"));
            states.any(|state| *state == "ok")
        });
        Self {
            sentinel,
            nodes: [primary, replica],
        }
    }

    #[track_caller]
    fn watch(primary: &Redis, flavor: Flavor, args: &[&str]) -> Server {
        let mut sentinel = Server::new(flavor.program(), |port, folder| {
            let (name, primary) = (Self::NAME, primary.port());
            let mut settings = format!(
                "port {port}\nbind 127.0.0.1\n\
                 sentinel monitor {name} 127.0.0.1 {primary} 1\n\
                 sentinel down-after-milliseconds {name} 1000\n\
                 sentinel failover-timeout {name} 3000\n"
            );
            if let Some(pair) = args.windows(2).find(|pair| pair[0] == "--requirepass") {
                settings += &format!("sentinel auth-pass {name} {}\n", pair[1]);
            }
            let file = format!("{folder}/sentinel.conf");
            fs::write(&file, settings).expect("write Sentinel's settings");
            vec![file, "--sentinel".into()]
        });
        sentinel.restart();
        // By default it asks its nodes only every ten seconds, and distrusts itself for thirty
        // after a stall.
        sentinel.client().run(
            "SENTINEL DEBUG info-period 200 ping-period 100 publish-period 200 tilt-period 500",
        );
        sentinel
    }

    /// Starts one more Sentinel for the first node, and waits until the group's own knows it.
    #[track_caller]
    pub fn another_sentinel(&self, flavor: Flavor) -> Server {
        let other = Self::watch(&self.nodes[0], flavor, &[]);
        let request = ["SENTINEL", "SENTINELS", Self::NAME];
        eventually_eq(|| self.sentinel.client().call(&request).items().len(), 1);
        other
    }

    /// `redis+sentinel://127.0.0.1:PORT/main`
    pub fn url(&self) -> String {
        format!(
            "redis+sentinel://{}/{}",
            self.sentinel.address(),
            Self::NAME
        )
    }

    /// The index in `nodes` of the server that Sentinel now names as the primary.
    #[track_caller]
    pub fn primary_index(&self) -> usize {
        let request = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", Self::NAME];
        let address = self.sentinel.client().call(&request);
        let is_named = |node: &Redis| address.texts()[1] == node.port().to_string();
        self.nodes
            .iter()
            .position(is_named)
            .expect("the primary is one of the nodes")
    }

    /// The server that Sentinel now names as the primary.
    #[track_caller]
    pub fn primary(&mut self) -> &mut Redis {
        &mut self.nodes[self.primary_index()]
    }

    /// Promotes the replica while the primary is alive, and waits until Sentinel names it.
    #[track_caller]
    pub fn fail_over(&self) {
        let successor = 1 - self.primary_index();
        eventually_eq(
            || {
                self.sentinel
                    .client()
                    .call(&["SENTINEL", "FAILOVER", Self::NAME])
            },
            "OK",
        );
        eventually_eq(|| self.primary_index(), successor);
    }
}
