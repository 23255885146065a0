//! The HTTP port and the subcommands that ask a running node.

mod http;
mod outage;
mod tools;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use holdover_testkit::{Holdover, Port};

use crate::BINARY;

/// A node with an HTTP port.
struct Watched {
    node: Holdover,
    http: Port,
}

impl Watched {
    fn start(args: &[&str]) -> Self {
        let http = Port::reserve();
        let port = http.number().to_string();
        Self {
            node: Holdover::start(BINARY, &[args, &["--http-port", &port]].concat()),
            http,
        }
    }

    /// The status and the whole text of the answer to a request line with these further headers.
    fn request(&self, line: &str, headers: &str) -> (u16, String) {
        let mut socket = TcpStream::connect(self.http.address()).unwrap();
        socket
            .write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n").as_bytes())
            .unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn get(&self, path: &str) -> String {
        let (status, response) = self.request(&format!("GET {path}"), "Host: localhost\r\n");
        assert_eq!(status, 200, "{response}");
        response.split_once("\r\n\r\n").unwrap().1.into()
    }

    /// The value of a sample, named without `holdover_` and with its labels.
    fn metric(&self, name: &str) -> f64 {
        let (metrics, start) = (self.get("/metrics"), format!("holdover_{name} "));
        let value = metrics.lines().find_map(|line| line.strip_prefix(&start));
        value
            .unwrap_or_else(|| panic!("no {name} in {metrics}"))
            .parse()
            .unwrap()
    }

    /// What a subcommand printed, or its error.
    fn tool_with(&self, args: &[&str], variables: &[(&str, &str)]) -> Result<String, String> {
        let mut command = Command::new(BINARY);
        command
            .args(args)
            .args(["--port", &self.node.port().to_string()])
            .envs(variables.iter().copied());
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() {
            Ok(text(output.stdout))
        } else {
            Err(text(output.stderr))
        }
    }

    fn tool(&self, args: &[&str]) -> String {
        self.tool_with(args, &[]).unwrap()
    }

    fn json(&self, args: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.tool(&[args, &["--json"]].concat())).unwrap()
    }
}
