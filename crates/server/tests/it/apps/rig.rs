//! The servers and the applications of one test.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use holdover_testkit::{
    Flavor, Holdover, PATIENCE, Process, Redis, Server, eventually_eq, find_programs, python,
    repository,
};

use crate::BINARY;

const INSTALL: &str = "`cargo xtask test` installs what the applications need";

#[derive(Clone, Copy, PartialEq)]
pub enum Situation {
    Standalone,
    /// A sidecar whose Redis stays up.
    Sidecar,
    /// A sidecar whose Redis is killed, and comes back with its data.
    Outage,
}

pub struct Rig {
    pub holdover: Holdover,
    redis: Option<Redis>,
    pub has_outage: bool,
    has_mirror: bool,
}

impl Rig {
    /// A sidecar gets the flags under the heading `recipe` in docs/recipes.md.
    pub fn start(situation: Situation, recipe: &str) -> Self {
        let has_outage = situation == Situation::Outage;
        if situation == Situation::Standalone {
            let holdover = Holdover::start(BINARY, &[]);
            return Self {
                holdover,
                redis: None,
                has_outage,
                has_mirror: false,
            };
        }
        let redis = Redis::start(Flavor::Redis, &["--appendonly", "yes"]);
        let page = fs::read_to_string(repository().join("docs/recipes.md")).unwrap();
        let flags = flags_in(&page, recipe);
        let holdover = Holdover::sidecar(BINARY, &redis.url(), &flags);
        Self {
            holdover,
            redis: Some(redis),
            has_outage,
            has_mirror: flags.contains(&"--mirror"),
        }
    }

    /// Where the data ends up, and so where another node would find it.
    pub fn store(&self) -> &Server {
        self.redis.as_deref().unwrap_or(&self.holdover)
    }

    pub fn restart_holdover(&mut self) {
        self.holdover.restart();
        if self.redis.is_some() {
            self.holdover.wait_for_recovery();
        }
        if self.has_mirror {
            eventually_eq(|| self.holdover.info("holdover_mirror_ready"), "1");
        }
    }

    /// Runs `steps`, with Redis dead if this situation has an outage.
    pub fn midway<T>(&mut self, steps: impl FnOnce() -> T) -> T {
        let Some(redis) = self.redis.as_mut().filter(|_| self.has_outage) else {
            return steps();
        };
        redis.kill();
        self.holdover.wait_for_mode("fallback");
        let outcome = steps();
        redis.restart();
        self.holdover.wait_for_recovery();
        assert_eq!(self.holdover.info("holdover_conflicts"), "0");
        outcome
    }
}

/// What follows the upstream's URL in the recipe's command.
fn flags_in<'a>(page: &'a str, recipe: &str) -> Vec<&'a str> {
    let (_, section) = page
        .split_once(&format!("\n## {recipe}"))
        .expect("the recipe's heading");
    let (_, rest) = section
        .split_once("holdover --upstream ")
        .expect("the recipe's command");
    let words = rest.split("```").next().unwrap().split_whitespace().skip(1);
    words
        .filter(|word| *word != "\\")
        .map(|word| word.trim_matches('\''))
        .collect()
}

fn folder() -> PathBuf {
    repository().join("tests/apps")
}

/// Python with the applications' packages, in their folder.
pub fn run_python() -> Command {
    assert!(python().exists(), "{INSTALL}");
    let mut command = Command::new(python());
    command.current_dir(folder());
    command
}

fn run_node() -> Command {
    assert!(folder().join("node_modules").exists(), "{INSTALL}");
    Command::new(find_programs("node").first().expect(INSTALL))
}

/// A program in tests/apps, which answers each line with a line.
pub struct App {
    process: Process,
    answers: Receiver<String>,
}

impl App {
    pub fn start(file: &str, server: &Server, args: &[&str]) -> Self {
        let mut command = if file.ends_with(".js") {
            run_node()
        } else {
            run_python()
        };
        command
            .arg(folder().join(file))
            .arg(server.url())
            .args(args);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(command);
        let output = BufReader::new(process.child().stdout.take().unwrap());
        let (sender, answers) = channel();
        std::thread::spawn(move || {
            output
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { process, answers }
    }

    #[track_caller]
    pub fn ask(&mut self, request: &str) -> String {
        writeln!(self.process.child().stdin.as_mut().unwrap(), "{request}").unwrap();
        self.answers.recv_timeout(PATIENCE).expect(request)
    }
}
